package stress

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/persist"
)

const million = 1_000_000

func TestAMillionItemsInOneCommand(t *testing.T) {
	client := dial(t, nodetest.Start(t).Addr())
	items := make([]any, million)
	for i := range items {
		items[i] = i
	}
	require.NoError(t, client.BFReserve(t.Context(), "k", 0.001, million).Err())
	require.Len(t, client.BFMAdd(t.Context(), "k", items...).Val(), million)
	found := client.BFMExists(t.Context(), "k", items...).Val()
	require.Len(t, found, million)
	require.NotContains(t, found, false)
}

func TestAMillionCommandsBeforeAnyReplyIsRead(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	const echoed = "enough text to fill the kernel's buffers"
	c.SendRaw(strings.Repeat("BF.ADD k x\r\n"+strings.Repeat("ECHO \""+echoed+"\"\r\n", 999), million/1000))
	for i := range million {
		if reply := c.Receive(); i%1000 != 0 && reply != `$"`+echoed+`"` {
			t.Fatalf("reply %d is %s", i, reply)
		}
	}
}

func TestASixteenMebibyteChunk(t *testing.T) {
	ctx, client := t.Context(), dial(t, nodetest.Start(t).Addr())
	require.NoError(t, client.BFReserve(ctx, "from", 0.01, 14*million).Err())
	require.NoError(t, client.BFAdd(ctx, "from", "x").Err())
	largest := 0
	for chunk := client.BFScanDump(ctx, "from", 0).Val(); chunk.Iter != 0; chunk = client.BFScanDump(ctx, "from", chunk.Iter).Val() {
		require.NoError(t, client.BFLoadChunk(ctx, "to", chunk.Iter, chunk.Data).Err())
		largest = max(largest, len(chunk.Data))
	}
	require.True(t, client.BFExists(ctx, "to", "x").Val())
	// A chunk that large gets as far as being checked.
	require.ErrorContains(t, client.BFLoadChunk(ctx, "none", 1<<25, strings.Repeat("x", 16<<20)).Err(), "not found")
	require.Greater(t, largest, 1<<20)
}

func TestRequestsPastALimitAreRefusedAtOnce(t *testing.T) {
	config := nodetest.Config(t)
	config.Password = "secret"
	addr := nodetest.StartWith(t, config).Addr()
	const logIn = "AUTH secret\r\n"
	for request, reason := range map[string]string{
		logIn + "*4194305\r\n":                   "invalid multibulk length: too many arguments",
		logIn + "*1\r\n$67108865\r\n":            "invalid bulk length: argument too long",
		logIn + strings.Repeat("x", 1<<20):       "too big inline request",
		"*11\r\n":                                "invalid multibulk length: too many arguments",
		"*1\r\n$16385\r\n":                       "invalid bulk length: argument too long",
		strings.Repeat("x", 16<<10):              "too big inline request",
		logIn + "*1\r\n$9223372036854775807\r\n": "invalid bulk length",
	} {
		c := transcript.Dial(t, addr)
		c.SendRaw(request)
		if strings.HasPrefix(request, logIn) {
			c.ExpectReply(`+"OK"`)
		}
		c.ExpectReply(`-"ERR Protocol error: ` + reason + `"`)
		c.ExpectClosed()
	}
	c := transcript.Dial(t, addr)
	c.Expect("AUTH secret", `+"OK"`)
	require.Contains(t, c.Do("BF.ADD", strings.Repeat("k", 64<<10+1), "x"), "the key is longer")
	require.Contains(t, c.Do("KEYS", strings.Repeat("*", 1025)), "the pattern is longer")
	for i := range 3 {
		c.Do("BF.ADD", fmt.Sprint(strings.Repeat("a", 60_000), i), "x")
	}
	require.Contains(t, c.Do("KEYS", "*"+strings.Repeat("a", 1000)+"b"), "takes too long")
}

func TestATransactionPastItsLimitIsDiscarded(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	item := strings.Repeat("x", 16<<20)
	c.Expect("MULTI", `+"OK"`)
	for range 15 {
		require.Equal(t, `+"QUEUED"`, c.Do("BF.ADD", "k", item))
	}
	require.Contains(t, c.Do("BF.ADD", "k", item), "larger than 256 MiB")
	c.Expect("EXEC", `-"EXECABORT"...`)
	c.Expect("DBSIZE", ":0")
}

func TestTrackingOneKeyTooManyInvalidatesAnother(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	c.Expect("HELLO 3", "?")
	c.Expect("CLIENT TRACKING ON", `+"OK"`)
	exists := []string{"EXISTS"}
	for i := range 64<<20/60_000 + 2 {
		exists = append(exists, fmt.Sprintf("%060000d", i))
	}
	require.Equal(t, ":0", c.Do(exists...))
	c.ExpectReply(`>[ $"invalidate" [ $? ] ]`)
	c.Expect("PING", `+"PONG"`)
}

func TestATransactionThatRepliesTooMuchEndsItsConnection(t *testing.T) {
	config := nodetest.Config(t)
	config.MaxClientMemory = 2 << 20
	addr := nodetest.StartWith(t, config).Addr()
	client := dial(t, addr)
	require.NoError(t, client.BFAdd(t.Context(), strings.Repeat("k", 60_000), "x").Err())
	tx := client.TxPipeline()
	for range 10_000 {
		tx.Keys(t.Context(), "*")
	}
	_, err := tx.Exec(t.Context())
	require.Error(t, err)
	transcript.Dial(t, addr).Expect("DBSIZE", ":1")
}

func TestTooManyClients(t *testing.T) {
	config := nodetest.Config(t)
	config.MaxClients = 1
	addr := nodetest.StartWith(t, config).Addr()
	first := transcript.Dial(t, addr)
	first.Expect("PING", `+"PONG"`)
	second := transcript.Dial(t, addr)
	second.ExpectReply(`-"ERR max number of clients reached"`)
	second.ExpectClosed()
	first.Expect("PING", `+"PONG"`)
}

func bufferedBytes(c *transcript.Client) (bytes int) {
	_, rest, _ := strings.Cut(c.Do("INFO", "memory"), "mem_clients_normal:")
	_, _ = fmt.Sscanf(rest, "%d", &bytes)
	return bytes
}

func TestAllClientsShareOneBudget(t *testing.T) {
	t.Parallel()
	config := nodetest.Config(t)
	config.MaxClientMemory = 9 << 20
	addr := nodetest.StartWith(t, config).Addr()
	modest, first, second := transcript.Dial(t, addr), transcript.Dial(t, addr), transcript.Dial(t, addr)
	const start = "*2\r\n$4\r\nECHO\r\n"

	first.SendRaw(start + "$6000000\r\n" + strings.Repeat("x", 5*million))
	require.Eventually(t, func() bool { return bufferedBytes(modest) > 5*million }, time.Minute, time.Millisecond)
	second.SendRaw(start + "$1500000\r\n" + strings.Repeat("x", 1_200_000))
	first.ExpectReply(`-"OOM the buffers of all clients"...`)
	first.ExpectClosed()
	modest.Expect("BF.ADD k x", ":1")

	second.SendRaw(strings.Repeat("x", 300_000) + "\r\n")
	require.Len(t, second.Receive(), len(`$""`)+1_500_000)
	second.Expect("PING", `+"PONG"`)
	require.Eventually(t, func() bool { return bufferedBytes(modest) < 64<<10 }, time.Minute, 10*time.Millisecond)
}

func TestAClientThatNeverReadsIsCutOff(t *testing.T) {
	t.Parallel()
	addr := nodetest.Start(t).Addr()
	other := transcript.Dial(t, addr)
	deaf, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = deaf.Close() })
	require.NoError(t, deaf.SetDeadline(time.Now().Add(time.Minute)))
	for request := []byte(strings.Repeat("ECHO "+strings.Repeat("x", 1000)+"\r\n", 1000)); err == nil; {
		_, err = deaf.Write(request)
		require.Less(t, bufferedBytes(other), 60<<20)
	}
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Less(t, bufferedBytes(other), million) }, time.Minute, time.Millisecond)
}

func TestUnreadRepliesCountAgainstTheBudget(t *testing.T) {
	config := nodetest.Config(t)
	config.MaxClientMemory = 10 << 20
	addr := nodetest.StartWith(t, config).Addr()
	other, deaf := transcript.Dial(t, addr), transcript.Dial(t, addr)
	other.Do("BF.ADD", strings.Repeat("k", 60_000), "x")
	deaf.Expect("PING", `+"PONG"`)
	deaf.SendRaw(strings.Repeat("KEYS *\r\n", 1000))
	for !strings.Contains(other.Do("INFO", "clients"), "connected_clients:1") {
		require.Less(t, bufferedBytes(other), 15<<20)
	}
}

// A few bytes of requests can ask for any amount of replies.
func TestLongRepliesAreSentAsTheyAreMade(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	name := strings.Repeat("k", 60_000)
	c.Do("BF.ADD", name, "x")
	c.SendRaw(strings.Repeat("KEYS *\r\n", 300) + "MULTI\r\nKEYS *\r\nDBSIZE\r\nEXEC\r\n")
	for range 300 {
		require.Len(t, c.Receive(), len(`[ $"" ]`)+len(name))
	}
	for _, reply := range []string{`+"OK"`, `+"QUEUED"`, `+"QUEUED"`, "[ [ $? ] :1 ]"} {
		c.ExpectReply(reply)
	}
}

func TestAnHTTPRequestRunsNoCommand(t *testing.T) {
	addr := nodetest.Start(t).Addr()
	for _, start := range []string{"POST / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nHost: x\r\n", "DELETE /a HTTP/1.0\r\n", "CONNECT a:1 HTTP/1.1\r\n"} {
		c := transcript.Dial(t, addr)
		c.SendRaw(start + "\r\nBF.ADD k x\r\n")
		c.ExpectReply(`-"ERR "...`)
		c.ExpectClosed()
	}
	transcript.Dial(t, addr).Expect("DBSIZE", ":0")
}

func TestExtremeNumbersAllocateNothing(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	for _, command := range []string{
		"BF.RESERVE k 1e-300 10", "BF.RESERVE k 5e-324 1", "BF.RESERVE k 1e999 1", "BF.RESERVE k -inf 1", "BF.RESERVE k 0.01 1e30",
		"BF.RESERVE k 1e-20 9223372036854775807", "BF.INSERT k CAPACITY 9223372036854775807 ITEMS x",
		"CF.RESERVE k 100 ERROR nan", "CF.RESERVE k 100 ERROR 1e-300", "CF.RESERVE k 9223372036854775807 BUCKETSIZE 1",
		"CF.INSERT k CAPACITY 4611686018427387904 ITEMS x",
	} {
		c.Expect(command, `-""...`)
	}
	require.Contains(t, c.Do("INFO", "memory"), "used_memory_human:0B")
}

type panickingStorage struct{ *persist.Store }

func (panickingStorage) Stats() persist.Stats { panic("on purpose") }

func TestAPanicInAHandlerClosesOneConnection(t *testing.T) {
	config := nodetest.Config(t)
	config.Logger = slog.New(slog.DiscardHandler)
	server := nodetest.StartWith(t, config)
	server.Server.Storage = panickingStorage{server.Store}
	other := transcript.Dial(t, server.Addr())
	// The second runs on the log's goroutine, in the midst of an entry.
	for _, request := range []string{"LASTSAVE\r\n", "BF.ADD k a\r\nLASTSAVE\r\nBF.ADD k b\r\n"} {
		c := transcript.Dial(t, server.Addr())
		c.SendRaw(request)
		c.ExpectClosed()
		other.Expect("BF.ADD other x", ":?")
	}
	other.Expect("BF.MEXISTS k a b", "[ :1 :1 ]")
}
