package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/server"
)

// selfSigned writes a certificate for loopback, which is its own authority, and its key.
func selfSigned(t *testing.T) (certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	write := func(kind string, bytes []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: bytes}), 0o600))
		return path
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", key)
}

func accessConfig(t *testing.T, args ...string) (server.Config, error) {
	config := nodetest.Config(t)
	cmd := &cli.Command{Flags: accessFlags(), Action: func(_ context.Context, cmd *cli.Command) error { return configureAccess(cmd, &config) }}
	err := cmd.Run(t.Context(), append([]string{"serve"}, args...))
	return config, err
}

func serveWithAccess(t *testing.T, args ...string) (addr string) {
	config, err := accessConfig(t, args...)
	require.NoError(t, err)
	return nodetest.StartWith(t, config).Addr()
}

func reachStatus(t *testing.T, url string, args ...string) error {
	_, err := operate(t, append([]string{"status", "--url", url + "?max_retries=-1"}, args...)...)
	return err
}

func TestAccessFlagsThatCannotWork(t *testing.T) {
	cert, key := selfSigned(t)
	_, otherKey := selfSigned(t)
	pair := []string{"--tls-cert-file", cert, "--tls-key-file", key}
	for want, args := range map[string][]string{
		"needs --requirepass":      {"--readonly-password", "a"},
		"must differ":              {"--readonly-password", "a", "--requirepass", "a"},
		"needs both":               {"--tls-ca-cert-file", cert},
		"does not match":           {"--tls-cert-file", cert, "--tls-key-file", otherKey},
		"needs --tls-ca-cert-file": append(pair, "--tls-auth-clients", "yes"),
		"want yes, no or optional": append(pair, "--tls-auth-clients", "maybe"),
		"holds no PEM certificate": append(pair, "--tls-ca-cert-file", key),
	} {
		_, err := accessConfig(t, args...)
		assert.ErrorContains(t, err, want)
	}
}

func TestTLSAndItsRenewal(t *testing.T) {
	cert, key := selfSigned(t)
	addr := serveWithAccess(t, "--tls-cert-file", cert, "--tls-key-file", key)
	url := "rediss://" + addr
	assert.NoError(t, reachStatus(t, url, "--cacert", cert))
	assert.ErrorContains(t, reachStatus(t, url), "certificate")
	assert.ErrorContains(t, reachStatus(t, "redis://"+addr), "use rediss://")
	assert.ErrorContains(t, reachStatus(t, "redis://"+addr, "--cacert", cert), "does not start with rediss://")

	replace := func(from, to string, hours time.Duration) {
		require.NoError(t, os.Chtimes(from, time.Time{}, time.Now().Add(hours*time.Hour))) // file times are coarse
		require.NoError(t, os.Rename(from, to))
	}
	nextCert, nextKey := selfSigned(t)
	replace(nextKey, key, 1)
	assert.NoError(t, reachStatus(t, url, "--cacert", cert), "half a renewal keeps the old pair")
	replace(nextCert, cert, 2)
	assert.NoError(t, reachStatus(t, url, "--cacert", cert))
}

func TestTLSClientCertificates(t *testing.T) {
	cert, key := selfSigned(t)
	known, knownKey := selfSigned(t)
	unknown, unknownKey := selfSigned(t)
	t.Setenv("WEIR_CACERT", cert)
	serve := func(mode string) string {
		return "rediss://" + serveWithAccess(t, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-ca-cert-file", known, "--tls-auth-clients", mode)
	}
	for _, mode := range []string{"", "yes", "optional"} {
		url := serve(mode)
		assert.NoError(t, reachStatus(t, url, "--client-cert", known, "--client-key", knownKey), mode)
		assert.Error(t, reachStatus(t, url, "--client-cert", unknown, "--client-key", unknownKey), mode)
		assert.Equal(t, mode == "optional", reachStatus(t, url) == nil, mode)
	}
	assert.NoError(t, reachStatus(t, serve("no")))
}

func TestPasswordGoesOnlyToItsOwnServer(t *testing.T) {
	addr := serveWithAccess(t, "--requirepass", "full", "--readonly-password", "lookups")
	url := "redis://" + addr
	assert.ErrorContains(t, reachStatus(t, url), "NOAUTH")
	t.Setenv("WEIR_PASSWORD", "lookups")
	assert.NoError(t, reachStatus(t, url))
	assert.ErrorContains(t, reachStatus(t, "redis://:wrong@"+addr), "WRONGPASS")
	_, err := operate(t, "migrate", "--from", url, "--url", url)
	assert.ErrorContains(t, err, "NOAUTH")
}

func TestBadURLsAreNotQuoted(t *testing.T) {
	for _, url := range []string{
		"redis://:hunter2%@host", "redis://:1/hunter2@host", "redis://:1?hunter2@host", "redis://:1#hunter2@host", "hunter2:x@host", "redis:hunter2@host",
	} {
		cmd := &cli.Command{Flags: connectFlags(), Action: func(_ context.Context, cmd *cli.Command) error {
			_, err := connectOptions(cmd, "url")
			return err
		}}
		err := cmd.Run(t.Context(), []string{"status", "--url", url})
		require.ErrorContains(t, err, "is not a URL", url)
		assert.Equal(t, err.Error(), withoutPasswords(err.Error()), "its example must not look like a password")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
