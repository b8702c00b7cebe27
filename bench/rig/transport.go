//go:build linux

package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// Transport is how clients reach a server.
type Transport int

// The transports that weir and RedisBloom both have.
const (
	TCP Transport = iota
	UnixSocket
	TLS
)

// listenOn returns the arguments for a transport, which weir and Redis spell alike. Files go in dir.
func (s *Server) listenOn(transport Transport, dir string) (args []string, err error) {
	path := filepath.Join(dir, rand.Text()[:8])
	switch transport {
	case UnixSocket:
		s.Socket = path
		return []string{"--unixsocket", path}, nil
	case TLS:
		s.TLS, err = writeCertificate(path)
		return []string{"--tls-cert-file", path, "--tls-key-file", path, "--tls-auth-clients", "no"}, err
	}
	return nil, nil
}

// writeCertificate puts a self-signed certificate and its key in one file, and returns a client that trusts it.
func writeCertificate(path string) (*tls.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate, errCertificate := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	secret, errSecret := x509.MarshalPKCS8PrivateKey(key)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...)
	client := &tls.Config{ServerName: "localhost", RootCAs: x509.NewCertPool()}
	client.RootCAs.AppendCertsFromPEM(text)
	return client, errors.Join(errCertificate, errSecret, os.WriteFile(path, text, 0o600))
}
