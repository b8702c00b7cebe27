package server

import (
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheAdvertisedAddressIsOneThatOthersCanDial(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	for given, c := range map[string]struct{ bound, want string }{
		"db1:0":     {"10.0.0.1", "db1:7"},
		"[::1]:7":   {"::1", "[::1]:7"},
		":7":        {"::", host + ":7"},
		"0.0.0.0:7": {"0.0.0.0", host + ":7"},
	} {
		address, err := advertised(given, &net.TCPAddr{IP: net.ParseIP(c.bound), Port: 7})
		require.NoError(t, err)
		require.Equal(t, c.want, address)
	}
}
