package cluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// serveHealth answers probes over TLS until the listener is closed.
func serveHealth(t *testing.T, clientAuth tls.ClientAuthType) (*prober, io.Closer) {
	withCertificate := httptest.NewTLSServer(nil)
	withCertificate.Close()
	config := &tls.Config{Certificates: withCertificate.TLS.Certificates, ClientAuth: clientAuth, ClientCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if _, err := bufio.NewReader(conn).ReadString('\n'); err == nil {
				_, _ = io.WriteString(conn, "+leading abc\r\n")
			}
			_ = conn.Close()
		}
	}()
	p := &prober{address: listener.Addr().String(), served: config, logger: slog.New(slog.DiscardHandler)}
	t.Cleanup(p.hangUp)
	return p, listener
}

func TestAProbeSpeaksTLSAndConnectsAgain(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	p, listener := serveHealth(t, tls.RequireAnyClientCert)
	for range 2 {
		assert.Equal(t, sighting{health: Leading, instance: "abc"}, p.probe(ctx))
	}
	require.NoError(t, listener.Close())
	assert.Equal(t, Down, p.probe(ctx).health)
}

func TestANodeThatRefusesTheCertificateIsUpWhileItsPortIsOpen(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	p, listener := serveHealth(t, tls.RequireAndVerifyClientCert)
	for p.probe(ctx).health != Current { // a reset may overtake the alert
		require.NoError(t, ctx.Err())
	}
	assert.Equal(t, Current, p.probe(ctx).health)
	require.NoError(t, listener.Close())
	assert.Equal(t, Down, p.probe(ctx).health)
}

func TestAProbeDoesNotBelieveANodeThatItCannotVerify(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	p, _ := serveHealth(t, tls.NoClientCert)
	p.served = &tls.Config{ClientCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	assert.Equal(t, sighting{health: Current}, p.probe(ctx))
}
