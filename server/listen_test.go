package server

import (
	"crypto/tls"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyRequiredCertificatesStandInForAPassword(t *testing.T) {
	resolve := func(auth tls.ClientAuthType) error {
		_, err := Config{Bind: []string{"0.0.0.0"}, TLS: &tls.Config{ClientAuth: auth}}.resolve()
		return err
	}
	assert.NoError(t, resolve(tls.RequireAndVerifyClientCert))
	assert.ErrorContains(t, resolve(tls.VerifyClientCertIfGiven), "refusing")
	assert.ErrorContains(t, resolve(tls.NoClientCert), "refusing")
}
