package protocol_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/server"
)

// pipelined sends "command => reply" lines in one write, and then checks the replies.
func pipelined(c *transcript.Client, lines ...string) {
	var commands strings.Builder
	for _, line := range lines {
		command, _, _ := strings.Cut(line, " => ")
		commands.WriteString(command + "\r\n")
	}
	c.SendRaw(commands.String())
	for _, line := range lines {
		_, reply, _ := strings.Cut(line, " => ")
		c.ExpectReply(reply)
	}
}

func TestAPipelineAnswersAsItsCommandsWouldOneByOne(t *testing.T) {
	pipelined(transcript.Dial(t, nodetest.Start(t).Addr()),
		`BF.EXISTS k x => :0`, `BF.ADD k x => :1`, `BF.EXISTS k x => :1`, `BF.EXISTS k y => :0`, `BF.EXISTS other x => :0`,
		`SELECT 1 => +"OK"`, `BF.EXISTS k x => :0`, `CF.ADD k x => :1`, `CF.ADD k x => :1`, `SELECT 99 => -"ERR DB"...`,
		`CF.DEL k x => :1`, `CF.DEL k x => :1`, `CF.DEL k x => :0`,
		`BF.ADD k a => -"WRONGTYPE"...`, `BF.ADD k b => -"WRONGTYPE"...`, `BF.ADD k => -"ERR wrong number"...`,
		`BF.RESERVE one 1e-9 1 NONSCALING => +"OK"`,
		`BF.ADD one a => :1`, `BF.ADD one b => -"ERR non scaling filter is full"`, `BF.ADD one a => :0`,
		`CONFIG SET bf-initial-size 7 => +"OK"`, `BF.ADD seven a => :1`, `BF.INFO seven CAPACITY => [ :7 ]`,
		`COPY seven copy DB 0 => :1`, `BF.ADD seven b => :1`, `SELECT 0 => +"OK"`, `BF.MEXISTS copy a b => [ :1 :0 ]`,
		`MULTI => +"OK"`, `SELECT 2 => +"QUEUED"`, `BF.ADD k p => +"QUEUED"`, `BF.ADD k q => +"QUEUED"`, `EXEC => [ +"OK" :1 :1 ]`,
		`BF.ADD k r => :1`, `BF.CARD k => :3`,
		`WATCH k => +"OK"`, `BF.ADD k s => :1`, `MULTI => +"OK"`, `SELECT 3 => +"QUEUED"`, `DEL k => +"QUEUED"`, `EXEC => *nil`,
		`BF.ADD k t => :1`, `BF.CARD k => :5`,
		`MULTI => +"OK"`, `SAVE => -"ERR Command not allowed inside a transaction"`, `EXEC => -"EXECABORT"...`,
		`HELLO 3 => ?`, `BF.EXISTS k t => #t`, `RESET => +"RESET"`, `BF.EXISTS k x => :1`, `QUIT => +"OK"`,
	)
}

func TestAPipelineOverManyFilters(t *testing.T) {
	var adds, lookups []string
	for i := range 3000 {
		family := []string{"BF", "CF"}[i%2]
		adds = append(adds, fmt.Sprintf("%s.ADD k%d x%d => :1", family, i, i))
		lookups = append(lookups, fmt.Sprintf("%s.EXISTS k%d x%d => :1", family, i, i), fmt.Sprintf("%s.EXISTS none%d x => :0", family, i))
	}
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	pipelined(c, adds...)
	pipelined(c, lookups...)
}

func TestAClientThatEndsItsInputGetsItsRepliesAndTheEnd(t *testing.T) {
	conn, err := net.Dial("tcp", nodetest.Start(t).Addr())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, "BF.ADD k x\r\nPING\r\n")
	require.NoError(t, errors.Join(err, conn.(*net.TCPConn).CloseWrite(), conn.SetReadDeadline(time.Now().Add(time.Minute))))
	replies, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, ":1\r\n+PONG\r\n", string(replies))
}

func TestRepliesBeforeAProtocolErrorArrive(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	c.SendRaw("BF.ADD k a\r\n*1\r\n$-2\r\n" + strings.Repeat("x", 1<<20))
	c.ExpectReply(":1")
	c.ExpectReply(`-"ERR Protocol error: invalid bulk length"`)
	c.ExpectClosed()
}

func TestReadersNeverSeeHalfATransaction(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: nodetest.Start(t).Addr()})
	t.Cleanup(func() { _ = client.Close() })
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 200 {
				_, err := client.TxPipelined(t.Context(), func(tx redis.Pipeliner) error {
					tx.CFAdd(t.Context(), "a", "x")
					tx.CFAdd(t.Context(), "b", "x")
					return nil
				})
				assert.NoError(t, err)
			}
		})
	}
	for count := int64(0); count < 800 && !t.Failed(); {
		tx := client.TxPipeline()
		a, b := tx.CFCount(t.Context(), "a", "x"), tx.CFCount(t.Context(), "b", "x")
		_, err := tx.Exec(t.Context())
		require.NoError(t, err)
		require.Equal(t, a.Val(), b.Val())
		count = a.Val()
	}
	writers.Wait()
}

func TestMaxMemoryRefusesBeforehandAndEvictsNothing(t *testing.T) {
	config := nodetest.Config(t)
	config.MaxMemory = 100 << 10
	server := nodetest.StartWith(t, config)
	c := transcript.Dial(t, server.Addr())
	pipelined(c,
		`BF.RESERVE big 0.01 1000000 => -"OOM "...`, `CF.RESERVE big 1000000 => -"OOM "...`,
		`BF.RESERVE big 1e-9 9223372036854775807 => -"OOM "...`, `CF.RESERVE big 9223372036854775807 => -"OOM "...`,
		`BF.RESERVE b 1e-9 2 EXPANSION 32768 => +"OK"`, `BF.MADD b 1 2 3 4 => [ :1 :1 -"OOM "... ]`, `BF.ADD b 1 => :0`,
		`CONFIG SET maxmemory 1 => +"OK"`, `BF.ADD new x => -"OOM "...`, `COPY b new => -"OOM "...`, `BF.MEXISTS b 1 2 3 => [ :1 :1 :0 ]`,
		`CONFIG SET maxmemory 1mb => +"OK"`, `BF.ADD b 3 => :1`, `DBSIZE => :1`,
	)
	// A lower limit at the next start must not undo what was acknowledged.
	server.Stop()
	transcript.Dial(t, nodetest.StartWith(t, config).Addr()).Expect("BF.MEXISTS b 1 2 3 4", "[ :1 :1 :1 :0 ]")
}

func TestLookupsGetLoadingUntilTheDataIsThere(t *testing.T) {
	config := nodetest.Config(t)
	first := nodetest.StartWith(t, config)
	transcript.Dial(t, first.Addr()).Expect("BF.ADD k a", ":1")
	first.Stop()

	second, err := server.Start(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, second.Close()) })
	c := transcript.Dial(t, second.Addr())
	for _, command := range []string{"BF.EXISTS k a", "CF.MEXISTS k a", "CF.COUNT k a", "EXISTS k", "BF.ADD k b", "PING"} {
		c.Expect(command, `-"LOADING "...`)
	}
	require.Contains(t, c.Do("INFO"), "loading:1")
	require.NoError(t, second.Load())
	c.Expect("BF.EXISTS k a", ":1")
	require.Contains(t, c.Do("INFO"), "loading:0")
}

func TestAFilterBeyondFourBillionBits(t *testing.T) {
	config := nodetest.Config(t)
	config.MaxMemory = 4 << 30
	server := nodetest.StartWith(t, config)
	c := transcript.Dial(t, server.Addr())
	c.Expect("BF.RESERVE k 0.01 2000000000", `+"OK"`)
	c.Expect("BF.MADD k a b c d e f g h", "[ :1 :1 :1 :1 :1 :1 :1 :1 ]")
	server.Stop()
	c = transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	c.Expect("BF.MEXISTS k a b c d e f g h i", "[ :1 :1 :1 :1 :1 :1 :1 :1 :0 ]")
	c.Expect("BF.INFO k CAPACITY", "[ :2000000000 ]")
}

func TestTrackingPushes(t *testing.T) {
	addr := nodetest.Start(t).Addr()
	other := transcript.Dial(t, addr)
	tracking := func(options string) *transcript.Client {
		other.Expect("FLUSHALL", `+"OK"`)
		other.Expect("BF.ADD k first", ":1")
		c := transcript.Dial(t, addr)
		pipelined(c, "HELLO 3 => ?", "CLIENT TRACKING ON "+options+` => +"OK"`)
		return c
	}
	const push, pong = `>[ $"invalidate" [ $"k" ] ]`, `+"PONG"`

	for _, write := range []string{"BF.ADD k x", "BF.ADD k first", "DEL k", "RENAME k j", "EXPIRE k 100"} {
		c := tracking("")
		c.Expect("BF.EXISTS k x", "#f")
		other.Expect(write, "?")
		c.ExpectReply(push)
		other.Expect("BF.ADD k y", "?")
		c.Expect("PING", pong) // once told, a client is not told again
	}

	c := tracking("")
	c.Expect("BF.EXISTS k x", "#f")
	other.Expect("FLUSHALL", `+"OK"`)
	c.ExpectReply(`>[ $"invalidate" _ ]`)
	pipelined(c, "BF.EXISTS k x => #f", "BF.ADD k x => #t")
	c.ExpectReply(push)

	c = tracking("OPTIN")
	c.Expect("BF.EXISTS k x", "#f")
	other.Expect("BF.ADD k a", ":1")
	pipelined(c, `CLIENT CACHING YES => +"OK"`, `MULTI => +"OK"`, `PING => +"QUEUED"`, `BF.EXISTS k x => +"QUEUED"`, `EXEC => [ +"PONG" #f ]`)
	other.Expect("BF.ADD k b", ":1")
	c.ExpectReply(push)

	c = tracking("OPTOUT")
	pipelined(c, `CLIENT CACHING NO => +"OK"`, "BF.EXISTS k x => #f")
	other.Expect("BF.ADD k a", ":1")
	pipelined(c, `CLIENT CACHING NO => +"OK"`, "BF.EXISTS k x => #f", "BF.EXISTS k y => #f")
	other.Expect("BF.ADD k b", ":1")
	c.ExpectReply(push)

	// Any command or transaction uses up the mark, even one that fails.
	for _, between := range [][]string{{"BF.EXISTS => ?"}, {"WATCH z => ?"}, {"MULTI => ?", "DISCARD => ?"}, {"SAVE => ?"}} {
		c = tracking("OPTOUT")
		pipelined(c, slices.Concat([]string{"CLIENT CACHING NO => ?"}, between, []string{"BF.EXISTS k x => #f"})...)
		other.Expect("BF.ADD k a", ":1")
		c.ExpectReply(push)
	}

	c = tracking("")
	pipelined(c, "BF.EXISTS k x => #f", "BF.ADD k x => #t", "CLIENT TRACKING OFF => ?", "HELLO 2 => ?", "PING => "+pong)
	c.Expect("PING", pong)

	c = tracking("BCAST PREFIX k NOLOOP")
	c.Expect("BF.ADD k own", "#t")
	other.Expect("BF.ADD j a", ":1")
	c.Expect("PING", pong)
	other.Expect(fmt.Sprint("PEXPIREAT k ", time.Now().Add(20*time.Millisecond).UnixMilli()), ":1")
	c.ExpectReply(push)

	other.Expect("CLIENT TRACKING ON", `-"ERR tracking needs RESP3"...`)
}

func TestExpiryInvalidates(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	pipelined(c, "HELLO 3 => ?", `CLIENT TRACKING ON => +"OK"`, "BF.ADD k a => #t",
		"MULTI => ?", "PEXPIRE k 20 => ?", "BF.EXISTS k a => ?", "EXEC => [ :1 #t ]")
	c.ExpectReply(`>[ $"invalidate" [ $"k" ] ]`)
	c.Expect("DBSIZE", ":0")
}
