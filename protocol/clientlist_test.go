package protocol_test

import (
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/protocol"
	"github.com/weir/weir/protocol/command"
)

func TestClientListShowsEachConnection(t *testing.T) {
	addr := nodetest.Start(t).Addr()
	other := transcript.Dial(t, addr)
	for _, command := range []string{"HELLO 3 SETNAME app", "CLIENT SETINFO LIB-NAME lib", "CLIENT TRACKING ON", "SELECT 3", "MULTI", "PING"} {
		other.Expect(command, "?")
	}
	c := transcript.Dial(t, addr)
	assert.Regexp(t, `^\$"id=1 addr=127\S+ laddr=`+addr+` name=app age=\d+ idle=\d+ flags=xt db=3 .* multi=1 .*cmd=ping .*resp=3 lib-name=lib lib-ver=\\x0a`+
		`id=2 .* flags=N db=0 .* multi=-1 .*cmd=client\|list .*resp=2 `, c.Do("CLIENT", "LIST"))
	c.Expect("CLIENT LIST ID 2 77", `$"id=2 "...`)
	c.Expect("CLIENT LIST TYPE normal", `$"id=1 "...`)
	c.Expect("CLIENT LIST TYPE pubsub", `$""`)
	c.Expect("CLIENT LIST TYPE odd", `-"ERR Unknown client type 'odd'"`)
	c.Expect("CLIENT LIST ID x", `-"ERR Invalid client ID"`)
	c.Expect("CLIENT LIST ID", `-"ERR syntax error"`)

	library := redis.NewClient(&redis.Options{Addr: addr, ClientName: "go", DB: 2})
	defer library.Close()
	info, err := library.ClientInfo(t.Context()).Result()
	require.NoError(t, err)
	assert.Equal(t, []any{"go", 2, "client|info"}, []any{info.Name, info.DB, info.LastCmd})
}

func TestClientKill(t *testing.T) {
	addr := nodetest.Start(t).Addr()
	c := transcript.Dial(t, addr)
	for command, reply := range map[string]string{
		"ADDRESS": `+"OK"`, "ADDR ADDRESS": ":1", "ID NUMBER": ":1", "TYPE normal": ":1", "USER default LADDR " + addr: ":1",
	} {
		victim := transcript.Dial(t, addr)
		info := regexp.MustCompile(`id=(\d+) addr=(\S+)`).FindStringSubmatch(victim.Do("CLIENT", "INFO"))
		c.Expect("CLIENT KILL ID "+info[1]+" MAXAGE 1000", ":0")
		c.Expect("CLIENT KILL "+strings.NewReplacer("NUMBER", info[1], "ADDRESS", info[2]).Replace(command), reply)
		assert.NotContains(t, c.Do("CLIENT", "LIST"), info[0])
		victim.ExpectClosed()
	}
	c.Expect("CLIENT KILL 127.0.0.1:1", `-"ERR No such client"`)
	c.Expect("CLIENT KILL ID 0", `-"ERR client-id should be greater than 0"`)
	c.Expect("CLIENT KILL USER bob", `-"ERR No such user 'bob'"`)
	c.Expect("CLIENT KILL COLOUR red", `-"ERR syntax error"`)
	c.Expect("CLIENT KILL TYPE normal SKIPME", `-"ERR syntax error"`)
	c.Expect("CLIENT KILL TYPE normal SKIPME no", ":1")
	c.ExpectClosed()
}

// The race detector does most of this test's work.
func TestClientListAndKillDuringTraffic(t *testing.T) {
	addr := nodetest.Start(t).Addr()
	var traffic sync.WaitGroup
	for range 3 {
		traffic.Go(func() {
			library := redis.NewClient(&redis.Options{Addr: addr, ClientName: "busy", DB: 1, MinRetryBackoff: -1})
			defer library.Close()
			for range 100 {
				_, _ = library.TxPipelined(t.Context(), func(p redis.Pipeliner) error { // it may be killed
					p.BFAdd(t.Context(), "k", "x")
					p.Info(t.Context(), "all")
					return p.Do(t.Context(), "CLIENT", "INFO").Err()
				})
			}
		})
	}
	c := transcript.Dial(t, addr)
	c.Expect("CONFIG SET slowlog-log-slower-than 0", `+"OK"`)
	for range 50 {
		c.Expect("CLIENT LIST", `$"id="...`)
		c.Expect("SLOWLOG GET 1", "[ ? ]")
		c.Expect("CLIENT KILL TYPE normal", ":0..")
	}
	traffic.Wait()
}

func TestSilentTLSClientLosesItsSlot(t *testing.T) {
	server := protocol.NewServer(command.Options{Keyspace: filter.New(nil, 0, time.Now)}, protocol.Options{
		Logger: slog.New(slog.DiscardHandler), MaxClients: 1, HandshakeTimeout: time.Millisecond,
	})
	defer server.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server.Serve(listener, &tls.Config{})
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	_, err = conn.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}
