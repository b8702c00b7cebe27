package server

import (
	"bufio"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDescriptorsAreShared(t *testing.T) {
	lone := Config{MaxClients: 20000}
	member := Config{MaxClients: 20000, MetricsAddr: "metrics", Group: new(GroupConfig)}
	for _, c := range []struct {
		config Config
		limit  int
		want   connectionLimits
	}{
		{lone, 1024, connectionLimits{clients: 848}},
		{lone, 1 << 20, connectionLimits{clients: 20000}},
		{member, 1024, connectionLimits{clients: 556, group: 138}},
		{member, 1 << 20, connectionLimits{clients: 20000, group: 4096}},
	} {
		got, err := c.config.shareDescriptors(c.limit)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
	_, err := lone.shareDescriptors(100)
	assert.ErrorContains(t, err, "the limit on open files is 100, and weir needs at least 224")
}

func TestSilentConnectionsAreEvictedFirst(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listener := newEvictingListener(inner, 2)
	defer listener.Close()
	connect := func() (client, served net.Conn) {
		client, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		served, err = listener.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { _, _ = client.Close(), served.Close() })
		return client, served
	}
	talk := func(client, served net.Conn) {
		_, err := io.WriteString(client, "hello\n")
		require.NoError(t, err)
		_, err = bufio.NewReader(served).ReadString('\n')
		require.NoError(t, err)
	}
	member, servedMember := connect()
	talk(member, servedMember)
	idle, _ := connect()
	for range 3 {
		next, _ := connect()
		_, err := idle.Read(make([]byte, 1))
		assert.ErrorIs(t, err, io.EOF)
		idle = next
	}
	talk(member, servedMember)
}
