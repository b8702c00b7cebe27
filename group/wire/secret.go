// Package wire carries a group's traffic: HTTP over TLS 1.3, in which both
// sides show a certificate that only the group's secret can make.
//
//	Client.Call, Client.Upload  --- one request, a JSON reply --->  Server.Handlers
//	Links.Send                  --- a stream of Raft messages --->  Server.Receive
//
// Members of different builds talk to each other during an upgrade, so paths,
// headers and framing never change. New requests and new JSON fields may be added.
package wire

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"time"
)

const (
	commonName = "weir-group"
	// Whoever connects sees the public key and could test guesses against it, so deriving it is made slow.
	stretching = 600_000
)

// Credentials prove knowledge of a secret, and demand it of the other side.
type Credentials struct{ tls *tls.Config }

// NewCredentials derives the same key and certificate on every member. It takes a tenth of a second.
func NewCredentials(secret string) (Credentials, error) {
	seed, err := pbkdf2.Key(sha256.New, secret, []byte(commonName), stretching, ed25519.SeedSize)
	if err != nil {
		return Credentials{}, err
	}
	key := ed25519.NewKeyFromSeed(seed)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		DNSNames:     []string{commonName},
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), // "never", in RFC 5280
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Credentials{}, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return Credentials{}, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return Credentials{&tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		ServerName:   commonName,
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}}, nil
}
