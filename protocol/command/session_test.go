package command_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/testing/memlog"
	"github.com/weir/weir/protocol/command"
)

func newEnv(t *testing.T, options command.Options) *command.Env {
	options.Keyspace, options.Salt = memlog.Keyspace(t), func() uint64 { return 1 }
	env := command.NewEnv(t.Context(), options, command.NewTable(command.Hosted{}))
	env.SetLoaded()
	return env
}

func call(s *command.Session, line string) string {
	s.Out.Bytes = nil
	s.Call(bytes.Fields([]byte(line))...)
	return string(s.Out.Bytes)
}

func TestHandlersNeedNoSocket(t *testing.T) {
	env := newEnv(t, command.Options{})
	s := env.NewSession(command.Writer)
	for _, exchange := range [][2]string{
		{"BF.MADD k a b", "*2\r\n:1\r\n:1\r\n"},
		{"BF.MEXISTS k a c", "*2\r\n:1\r\n:0\r\n"},
		{"SELECT 1", "+OK\r\n"},
		{"BF.EXISTS k a", ":0\r\n"},
		{"GUARD.CHECK k token a", "*1\r\n+load\r\n"},
		{"GUARD.DONE k token MISSING a", ":1\r\n"},
		{"GUARD.CHECK k token a", "*1\r\n+absent\r\n"},
		{"GUARD.WAIT k 0 a", ":1\r\n"},
		{"BF.INSERT k NOCREATE ITEMS", "-ERR wrong number of arguments for 'bf.insert' command\r\n"},
	} {
		assert.Equal(t, exchange[1], call(s, exchange[0]), exchange[0])
	}
	assert.Contains(t, call(env.NewSession(command.Reader), "BF.ADD k c"), "-NOPERM")
	assert.Contains(t, call(env.NewSession(command.Unauthenticated), "BF.EXISTS k a"), "-NOAUTH")
}

// leaseGate is a member's gate that is open while it holds a lease.
type leaseGate struct {
	held  bool
	waits int
}

func (g *leaseGate) Open() bool { return g.held }

func (*leaseGate) CurrentUntil() clock.Time { return 200 }

func (g *leaseGate) Wait(func(*filter.Busy) bool) error {
	g.waits++
	return filter.ErrCutOff
}

func TestLeaseSparesTheWait(t *testing.T) {
	gate := &leaseGate{held: true}
	s := newEnv(t, command.Options{GroupGate: gate}).NewSession(command.Writer)
	call(s, "BF.ADD k a")
	assert.Equal(t, ":0\r\n", call(s, "BF.EXISTS k b"))
	gate.held = false
	assert.Equal(t, ":1\r\n", call(s, "BF.EXISTS k a"))
	assert.Zero(t, gate.waits)
	assert.Contains(t, call(s, "BF.EXISTS k b"), "-CLUSTERDOWN")
	assert.Contains(t, call(s, "DBSIZE"), "-CLUSTERDOWN")
	call(s, "READONLY")
	assert.Equal(t, ":0\r\n", call(s, "BF.EXISTS k b"))
	assert.Equal(t, 2, gate.waits)
}

func TestLookupsDoNotAllocate(t *testing.T) {
	for _, options := range []command.Options{{}, {GroupGate: &leaseGate{held: true}}} {
		s := newEnv(t, options).NewSession(command.Writer)
		call(s, "BF.ADD k a")
		for _, line := range []string{"BF.EXISTS k b", "BF.MEXISTS k a b c", "BF.BULKEXISTS k 3 , a,b,c"} {
			args := bytes.Fields([]byte(line))
			assert.Zero(t, testing.AllocsPerRun(100, func() {
				s.Out.Bytes = s.Out.Bytes[:0]
				s.Call(args...)
			}), line)
		}
	}
}

// laggingSource is current for as long as a key's name is.
type laggingSource struct{ command.SourceGate }

func (laggingSource) CurrentUntil(key filter.Key) clock.Time { return clock.Time(100 * len(key.Name)) }

func TestACopyIsCurrentUntilEitherGateCloses(t *testing.T) {
	assert.Equal(t, clock.Forever, newEnv(t, command.Options{}).CurrentUntil(filter.Key{}))
	env := newEnv(t, command.Options{GroupGate: &leaseGate{}, SourceGate: laggingSource{}})
	assert.Equal(t, clock.Time(100), env.CurrentUntil(filter.Key{Name: "k"}))
	assert.Equal(t, clock.Time(200), env.CurrentUntil(filter.Key{Name: "long"}))
}
