package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// tlsSettings are the server's --tls-* flags.
type tlsSettings struct{ certFile, keyFile, caFile, authClients string }

// reloadingConfig returns a configuration that rereads the files at the first handshake after they change.
func (s tlsSettings) reloadingConfig(logger *slog.Logger) (*tls.Config, error) {
	loaded := s.stamps()
	current, err := s.load()
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	config := current.Clone()
	config.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) {
		mu.Lock()
		defer mu.Unlock()
		if now := s.stamps(); now != loaded {
			loaded = now
			if next, err := s.load(); err != nil {
				logger.Warn("keeping the old TLS certificates", "error", err)
			} else {
				current = next
				logger.Info("reloaded the TLS certificates")
			}
		}
		return current, nil
	}
	return config, nil
}

// fileStamp is enough of a file's metadata to tell that it was replaced.
type fileStamp struct {
	modified, size int64
	mode           os.FileMode
}

func (s tlsSettings) stamps() (stamps [3]fileStamp) {
	for i, path := range []string{s.certFile, s.keyFile, s.caFile} {
		if info, err := os.Stat(path); err == nil {
			stamps[i] = fileStamp{info.ModTime().UnixNano(), info.Size(), info.Mode()}
		}
	}
	return stamps
}

func (s tlsSettings) load() (_ *tls.Config, err error) {
	if s.certFile == "" || s.keyFile == "" {
		return nil, errors.New("TLS needs both --tls-cert-file and --tls-key-file")
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if config.ClientAuth, err = s.clientAuth(); err != nil {
		return nil, err
	}
	config.Certificates, err = loadCertificate(s.certFile, s.keyFile)
	if err == nil && s.caFile != "" {
		config.ClientCAs, err = loadAuthorities(s.caFile)
	}
	return config, err
}

func (s tlsSettings) clientAuth() (tls.ClientAuthType, error) {
	switch mode := s.authClients; {
	case mode == "no", mode == "" && s.caFile == "":
		return tls.NoClientCert, nil
	case mode != "" && mode != "yes" && mode != "optional":
		return 0, errors.New("--tls-auth-clients: want yes, no or optional")
	case s.caFile == "": // Go would accept any certificate from a public authority
		return 0, errors.New("--tls-auth-clients needs --tls-ca-cert-file")
	case mode == "optional":
		return tls.VerifyClientCertIfGiven, nil
	}
	return tls.RequireAndVerifyClientCert, nil
}

func loadCertificate(certFile, keyFile string) ([]tls.Certificate, error) {
	if certFile == "" || keyFile == "" {
		return nil, errors.New("a certificate and its key must be given together")
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("the certificate %s with the key %s: %w", certFile, keyFile, err)
	}
	return []tls.Certificate{pair}, nil
}

func loadAuthorities(file string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return pool, nil
}
