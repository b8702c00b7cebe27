package protocol

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/testing/memlog"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/protocol/resp"
)

// fakeSource follows the keys whose names start with "f". Its fence delivers the commands in late.
type fakeSource struct {
	env    *command.Env
	late   []string
	lost   bool
	fences [][]filter.Key
}

func (*fakeSource) Follows() bool { return true }

func (*fakeSource) Doubt(filter.Key) command.Doubt { return command.Doubt{} }

func (*fakeSource) Open(_ uint8, name []byte) bool { return name[0] != 'f' }

func (*fakeSource) CurrentUntil(filter.Key) clock.Time { return 0 }

func (f *fakeSource) Wait(_ context.Context, keys []filter.Key) []filter.Key {
	f.fences = append(f.fences, keys)
	if f.lost {
		return keys
	}
	for _, line := range f.late { // this would deadlock under the keyspace's lock
		f.env.NewSession(command.Writer).Call(bytes.Fields([]byte(line))...)
	}
	f.late = nil
	return nil
}

type fakeGroup struct {
	command.Group
	cutOff atomic.Bool
	rounds atomic.Int64
	leased bool
}

func (g *fakeGroup) CutOff() bool { return g.cutOff.Load() }

func (g *fakeGroup) HoldsLease() bool { return g.leased }

func (g *fakeGroup) ConfirmKeys(func(*filter.Busy) bool) error {
	g.rounds.Add(1)
	if g.CutOff() {
		return filter.ErrCutOff
	}
	return nil
}

func newBareServer(t *testing.T, parts command.Options) *Server {
	parts.Keyspace, parts.Salt = memlog.Keyspace(t), func() uint64 { return 1 }
	server := NewServer(parts, Options{Logger: slog.New(slog.DiscardHandler), MaxClients: 10})
	t.Cleanup(server.Close)
	return server
}

// newSocketless returns a client whose replies stay in its session.
func newSocketless(server *Server) *client {
	server.SetLoaded()
	c := &client{server: server, session: server.NewSession(command.Writer)}
	c.session.Connection, c.in.Limits = c, requestLimits
	c.pipeline = pipeline{
		pipelineEnv: &server.pipelineEnv, session: c.session, life: &c.life, output: &c.output,
		logSlow: func([]step, time.Duration) {},
	}
	return c
}

// runBatch runs commands as one read would, and returns the first word of each line of the replies.
func runBatch(t *testing.T, c *client, commands ...string) string {
	t.Helper()
	c.session.Out.Bytes = nil
	require.NoError(t, c.in.Fill(strings.NewReader(strings.Join(commands, "\r\n")+"\r\n")))
	require.NoError(t, c.pipeline.serve(&c.in))
	var words []string
	for line := range strings.Lines(string(c.session.Out.Bytes)) {
		words = append(words, strings.Fields(line)[0])
	}
	return strings.Join(words, " ")
}

func newFollower(t *testing.T, group command.Group) (*client, *fakeSource) {
	source := &fakeSource{}
	server := newBareServer(t, command.Options{SourceGate: source, Group: group})
	source.env = server.Env
	c := newSocketless(server)
	require.Equal(t, ":1 :1 +OK", runBatch(t, c, "BF.ADD f old", "BF.ADD plain old", "GUARD.TRUST f"))
	return c, source
}

func TestOnlyAbsentTrustsALease(t *testing.T) {
	group := &fakeGroup{leased: true}
	c, source := newFollower(t, group)
	source.late = []string{"BF.ADD f new"}
	assert.Equal(t, ":0 :1 :0", runBatch(t, c, "BF.EXISTS plain new", "BF.EXISTS f new", "BF.EXISTS f never"))
	assert.Equal(t, "+OK +QUEUED +QUEUED *2 :0 +PONG", runBatch(t, c, "MULTI", "BF.EXISTS plain new", "PING", "EXEC"))
	assert.Zero(t, group.rounds.Load())
	for i, batch := range [][]string{{"DBSIZE"}, {"CF.COUNT plain new"}, {"BF.EXISTS f never", "BF.CARD plain"}, {"MULTI", "EXISTS f", "EXEC"}} {
		assert.NotContains(t, runBatch(t, c, batch...), "-")
		assert.EqualValues(t, i+1, group.rounds.Load(), batch)
	}
}

func TestGateIsAskedOnlyForAbsent(t *testing.T) {
	c, source := newFollower(t, nil)
	assert.Equal(t, ":1 :0 *1 +load", runBatch(t, c, "BF.EXISTS f old", "BF.EXISTS plain new", "GUARD.CHECK f t old"))
	assert.Empty(t, source.fences)

	assert.Equal(t, ":0 :0 +OK :0", runBatch(t, c, "BF.EXISTS f new", "BF.EXISTS plain new", "SELECT 2", "BF.EXISTS f2 new"))
	require.Len(t, source.fences, 1, "one wait serves the whole batch")
	assert.ElementsMatch(t, []filter.Key{{Name: "f"}, {DB: 2, Name: "f2"}}, source.fences[0])
	runBatch(t, c, "BF.EXISTS f new")
	assert.Len(t, source.fences, 2, "a later batch needs a later fence")
}

func TestEveryWayToAbsentPassesTheGate(t *testing.T) {
	for _, way := range []struct{ commands, maybe, absent string }{
		{"BF.EXISTS f new", ":1", ":0"},
		{"CF.MEXISTS f old new", "*2 :1 :1", "*2 :1 :0"},
		{"BF.BULKEXISTS f 2 , old,new", "$2 11", "$2 10"},
		{"BF.BULKADD plain 1 , x;CF.BULKEXISTS f 1 , new", "$1 1 $1 1", "$1 1 $1 0"},
		{"CF.COUNT f new", ":1", ":0"},
		{"GUARD.CHECK f t new", "*1 +load", "*1 +absent"},
		{"BF.ADD plain x;BF.EXISTS f new", ":1 :1", ":1 :0"},
		{"MULTI;BF.EXISTS f new;EXEC", "+OK +QUEUED *1 :1", "+OK +QUEUED *1 :0"},
		{"MULTI;BF.ADD plain x;BF.EXISTS f new;EXEC", "+OK +QUEUED +QUEUED *2 :1 :1", "+OK +QUEUED +QUEUED *2 :1 :0"},
	} {
		for _, group := range []command.Group{nil, &fakeGroup{}} {
			commands := strings.Split(way.commands, ";")
			c, _ := newFollower(t, group)
			assert.Equal(t, way.absent, runBatch(t, c, commands...), "no such row: %s", way.commands)
			c, source := newFollower(t, group)
			source.late = []string{"BF.ADD f new"}
			assert.Equal(t, way.maybe, runBatch(t, c, commands...), "a late row: %s", way.commands)
			c, source = newFollower(t, group)
			source.lost = true
			assert.Equal(t, way.maybe, runBatch(t, c, commands...), "a lost stream: %s", way.commands)
		}
	}
}

func TestMarksPassTheGate(t *testing.T) {
	c, source := newFollower(t, nil)
	leaveMark := []string{"GUARD.CHECK fmissing t x", "GUARD.DONE fmissing t MISSING x", "GUARD.CHECK fmissing u x"}
	assert.Equal(t, "*1 +load :1 *1 +absent", runBatch(t, c, leaveMark...))
	assert.Len(t, source.fences, 1)
	source.lost = true
	assert.Equal(t, "*1 +load", runBatch(t, c, "GUARD.CHECK fmissing u x"))
}

func TestMemberThatFollowsPassesBothGates(t *testing.T) {
	group := &fakeGroup{}
	c, source := newFollower(t, group)
	assert.Equal(t, ":0 :0 :2", runBatch(t, c, "BF.EXISTS f new", "BF.EXISTS plain new", "DBSIZE"))
	assert.Len(t, source.fences, 1)
	assert.EqualValues(t, 1, group.rounds.Load())
	group.cutOff.Store(true)
	assert.Equal(t, ":1 -CLUSTERDOWN", runBatch(t, c, "BF.EXISTS f old", "BF.EXISTS f new"))
}

func TestPipelinedLookupsDoNotAllocate(t *testing.T) {
	c := newSocketless(newBareServer(t, command.Options{}))
	runBatch(t, c, "BF.ADD k a")
	var requests resp.Writer
	for _, line := range slices.Repeat([]string{"BF.EXISTS k a", "BF.EXISTS k b", "BF.MEXISTS k a b", "BF.EXISTS other a"}, 20) {
		requests.Strings(strings.Fields(line)...)
	}
	var input bytes.Reader
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		input.Reset(requests.Bytes)
		c.session.Out.Bytes = c.session.Out.Bytes[:0]
		for c.in.Fill(&input) == nil {
			require.NoError(t, c.pipeline.serve(&c.in))
		}
	}))
}

func TestNothingAppliesAfterAnErrorThatClientsRetry(t *testing.T) {
	for _, refusal := range []string{"-LOADING", "-CLUSTERDOWN"} {
		t.Run(refusal, func(t *testing.T) {
			group := &fakeGroup{}
			server := newBareServer(t, command.Options{Group: group})
			if refusal == "-CLUSTERDOWN" {
				server.SetLoaded()
				group.cutOff.Store(true)
			}
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			server.Serve(listener, nil)
			conn, err := net.Dial("tcp", listener.Addr().String())
			require.NoError(t, err)
			defer conn.Close()
			replies := bufio.NewReader(conn)
			exchange := func(sent string, wanted ...string) {
				t.Helper()
				_, err := io.WriteString(conn, sent)
				require.NoError(t, err)
				for _, want := range wanted {
					line, err := replies.ReadString('\n')
					require.NoError(t, err)
					assert.Equal(t, want, strings.Fields(line)[0], sent)
				}
			}

			exchange("CF.EXISTS k a\r\nCF.ADD k", refusal) // the node recovers in mid-pipeline
			server.SetLoaded()
			group.cutOff.Store(false)
			exchange(" a\r\nCF.ADD k a\r\nCF.COUNT k a\r\n", refusal, refusal, ":0")
			exchange("CF.ADD k a\r\nCF.COUNT k a\r\n", ":1", ":1") // the retry applies once
		})
	}
}

// A member takes part in its group a moment before it has made its declarations.
func TestNothingAppliesBesideALookupThatIsWithheld(t *testing.T) {
	server := newBareServer(t, command.Options{Group: &fakeGroup{}})
	require.Equal(t, ":1", runBatch(t, newSocketless(server), "CF.ADD k a"))
	server.Keyspace.Withhold(true)
	assert.Equal(t, "-CLUSTERDOWN -CLUSTERDOWN", runBatch(t, newSocketless(server), "CF.EXISTS k b", "CF.DEL k a"))
	server.Keyspace.Withhold(false)
	assert.Equal(t, ":1", runBatch(t, newSocketless(server), "CF.COUNT k a"))
}
