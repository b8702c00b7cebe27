package protocol_test

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestSlowLogKeepsTheNewestBatches(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	c.Expect("CONFIG GET slowlog-*", `[ $"slowlog-log-slower-than" $"10000" $"slowlog-max-len" $"128" ]`)
	c.Expect("CLIENT SETNAME app", `+"OK"`)
	c.Expect("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 3", `+"OK"`)
	newest := func(words string) {
		t.Helper()
		c.Expect("SLOWLOG GET 1", `[ [ :? :1700000000.. :0.. [ `+words+` ] $"127.0.0.1:"... $"app" ] ]`)
	}

	c.Expect("BF.ADD k "+strings.Repeat("x", 130), ":1")
	newest(`$"BF.ADD" $"k" $"` + strings.Repeat("x", 128) + `... (2 more bytes)"`)
	c.Do(append([]string{"BF.MEXISTS"}, slices.Repeat([]string{"k"}, 40)...)...)
	newest(`$"BF.MEXISTS"` + strings.Repeat(` $"k"`, 30) + ` $"... (10 more arguments)"`)
	c.SendRaw("PING\r\nBF.EXISTS k a\r\nBF.EXISTS k b\r\n")
	for range 3 {
		c.Receive()
	}
	newest(`$"BF.EXISTS" $"k" $"a" $"... (2 more commands)"`)
	c.Expect("SAVE", `+"OK"`)
	newest(`$"SAVE"`)

	c.Expect("CONFIG SET slowlog-log-slower-than -1", `+"OK"`)
	c.Expect("SLOWLOG GET -1", "[ ? ? ? ]")
	c.Expect("SLOWLOG GET 0", "[ ]")
	c.Expect("SLOWLOG GET -2", `-"ERR count should be greater than or equal to -1"`)
	c.Expect("CONFIG SET slowlog-max-len 1", `+"OK"`)
	c.Expect("SLOWLOG LEN", ":1")
	c.Expect("SLOWLOG RESET", `+"OK"`)
	c.Expect("SLOWLOG LEN", ":0")
	c.Expect("LATENCY LATEST", "[ ]")
}

func TestSlowLogRecordsNoPassword(t *testing.T) {
	config := nodetest.Config(t)
	config.Password = "hunter2"
	c := transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	c.Do("AUTH", "hunter2")
	c.Expect("CONFIG SET slowlog-log-slower-than 0", `+"OK"`)
	for _, command := range []string{
		"AUTH hunter2", "auth default hunter2", "AUTH hunter2 a b", "HELLO 2 AUTH default hunter2", "CONFIG SET requirepass hunter2",
		"AUHT hunter2", "MULTI", "AUTH hunter2", "EXEC",
	} {
		c.Expect(command, "?")
	}
	log := c.Do("SLOWLOG", "GET", "-1")
	assert.Contains(t, log, `[ $"AUTH" $"(redacted)" ]`)
	assert.NotContains(t, log, "hunter2")
}

func TestTimedLookupsDoNotAllocate(t *testing.T) {
	addr := nodetest.Start(t).Addr()
	transcript.Dial(t, addr).Expect("BF.ADD k x", ":1")
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer conn.Close()
	request, reply := []byte("*3\r\n$9\r\nBF.EXISTS\r\n$1\r\nk\r\n$1\r\nx\r\n"), make([]byte, 4)
	assert.Zero(t, testing.AllocsPerRun(500, func() {
		_, _ = conn.Write(request)
		_, _ = io.ReadFull(conn, reply)
	}))
	assert.Equal(t, ":1\r\n", string(reply))
}
