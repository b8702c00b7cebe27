package command_test

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/protocol/command"
)

const (
	replyLoad   = "*1\r\n+load\r\n"
	replyAbsent = "*1\r\n+absent\r\n"
)

// auditRig has a trusted filter "k", every rejection of which is audited.
type auditRig struct {
	*command.Session
	t *testing.T
}

func newAuditRig(t *testing.T, options command.Options, family string) auditRig {
	env := newEnv(t, options)
	t.Cleanup(env.Drain)
	r := auditRig{env.NewSession(command.Writer), t}
	r.expect(family+".ADD k known", ":1\r\n")
	r.expect("GUARD.TRUST k", "+OK\r\n")
	r.expect("GUARD.CONFIG k AUDIT 1", "+OK\r\n")
	return r
}

func (r auditRig) expect(line, reply string) {
	r.t.Helper()
	require.Equal(r.t, reply, call(r.Session, line), line)
}

// expectOutcome lets all the time pass that an inquiry can take.
func (r auditRig) expectOutcome(trusted, missed int) {
	r.t.Helper()
	r.Env().Drain()
	info := call(r.Session, "GUARD.INFO k")
	assert.Contains(r.t, info, "trusted\r\n:"+strconv.Itoa(trusted)+"\r\n")
	assert.Contains(r.t, info, "missed\r\n:"+strconv.Itoa(missed)+"\r\n")
}

// rebuildFrom leaves one row in the filter. It takes a group's steps, which need no disk.
func (r auditRig) rebuildFrom(row string) {
	r.t.Helper()
	keyspace, key := r.Env().Keyspace, r.Key([]byte("k"))
	do := func(m filter.Mutation) int64 {
		n, err := keyspace.Do(m)
		require.NoError(r.t, err)
		return n
	}
	began := do(&filter.ClaimRebuild{BeginRebuild: filter.BeginRebuild{Key: key}})
	successor := &filter.BeginSuccessor{Rebuild: filter.Rebuild{Key: key, Began: uint64(began)}}
	keyspace.Read(func(v filter.View) { successor.Header = v.At(key).DumpHeader() })
	do(successor)
	call(r.Session, "BF.ADD k "+row)
	do(&filter.Install{Rebuild: successor.Rebuild})
}

func TestAuditOutcomes(t *testing.T) {
	const found, pause = "GUARD.DONE k t FOUND row", "pause"
	for name, test := range map[string]struct {
		steps           []string
		trusted, missed int
	}{
		"the row is missing":          {[]string{"GUARD.DONE k t MISSING row"}, 1, 0},
		"the query fails":             {[]string{"GUARD.DONE k t FAILED row"}, 1, 0},
		"another token reports":       {[]string{"GUARD.DONE k u FOUND row"}, 1, 0},
		"the row is found":            {[]string{found}, 0, 1},
		"the report is sent twice":    {[]string{found, found}, 0, 1},
		"the row is created in time":  {[]string{"BF.ADD k row", found}, 1, 0},
		"its add is a little late":    {[]string{found, pause, "BF.ADD k row"}, 1, 1},
		"its add is far too late":     {[]string{found, pause, pause, "BF.ADD k row"}, 0, 1},
		"the filter goes in the load": {[]string{"DEL k", found}, 0, 0},
		"the filter goes afterwards":  {[]string{found, "DEL k"}, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newAuditRig(t, command.Options{}, "BF")
				r.expect("GUARD.CHECK k t row", replyLoad)
				for _, step := range test.steps {
					if step == pause {
						time.Sleep(900 * time.Millisecond)
					} else {
						require.NotContains(t, call(r.Session, step), "-")
					}
				}
				r.expectOutcome(test.trusted, test.missed)
			})
		})
	}
}

func TestAuditAddsTheRowThatItFinds(t *testing.T) {
	for _, family := range []string{"BF", "CF"} {
		synctest.Test(t, func(t *testing.T) {
			r := newAuditRig(t, command.Options{}, family)
			r.expect("GUARD.CHECK k t row", replyLoad)
			r.expect("GUARD.DONE k t FOUND row", ":1\r\n")
			r.expectOutcome(0, 1)
			r.expect(family+".MEXISTS k row stranger", "*2\r\n:1\r\n:0\r\n")
		})
	}
}

func TestFalseAlarmsBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAuditRig(t, command.Options{}, "BF")
		missed := 0
		audit := func(item string, trusted int) {
			t.Helper()
			r.expect("GUARD.CHECK k t "+item, replyLoad)
			r.expect("GUARD.DONE k t FOUND "+item, ":1\r\n")
			missed++
			r.expectOutcome(trusted, missed)
			r.expect("BF.EXISTS k "+item, ":1\r\n")
		}
		audit("07", 0)
		for _, quietTime := range []time.Duration{10 * time.Minute, 20 * time.Minute} {
			r.rebuildFrom("7")
			audit("07", 1)
			time.Sleep(quietTime - time.Minute)
			audit("007", 1)
			time.Sleep(time.Minute)
			audit("0007", 0)
		}
		r.rebuildFrom("0007") // so that alarm was true
		audit("8", 0)
		r.rebuildFrom("8")
		audit("9", 0)
	})
}

// lateGate stands for a group or a stream that has yet to deliver something.
type lateGate struct {
	deliver func()
	err     error
}

func (g *lateGate) Open() bool { return g.deliver == nil }

func (*lateGate) CurrentUntil() clock.Time { return 0 }

func (g *lateGate) Wait(func(*filter.Busy) bool) error {
	if g.deliver != nil {
		g.deliver()
	}
	return g.err
}

// lateSource is always open, as a table is that may lag.
type lateSource struct{ *lateGate }

func (lateSource) Follows() bool { return true }

func (lateSource) Doubt(filter.Key) command.Doubt { return command.Doubt{} }

func (lateSource) Open(uint8, []byte) bool { return true }

func (lateSource) CurrentUntil(filter.Key) clock.Time { return 0 }

func (s lateSource) Wait(_ context.Context, keys []filter.Key) []filter.Key {
	if s.lateGate.Wait(nil) != nil {
		return keys
	}
	return nil
}

func TestAuditPassesTheGateBeforeItJudges(t *testing.T) {
	for name, test := range map[string]struct {
		delivers        string
		err             error
		trusted, missed int
	}{
		"the add was on its way": {"BF.ADD k row", nil, 1, 0},
		"the gate fails":         {"PING", filter.ErrCutOff, 1, 0},
		"there was no add":       {"PING", nil, 0, 1},
	} {
		t.Run(name, func(t *testing.T) {
			gate := new(lateGate)
			for _, options := range []command.Options{{GroupGate: gate}, {SourceGate: lateSource{gate}}} {
				synctest.Test(t, func(t *testing.T) {
					*gate = lateGate{}
					r := newAuditRig(t, options, "BF")
					r.expect("GUARD.CHECK k t row", replyLoad)
					gate.deliver, gate.err = func() { call(r.Env().NewSession(command.Writer), test.delivers) }, test.err
					r.expect("GUARD.DONE k t FOUND row", ":1\r\n")
					r.expectOutcome(test.trusted, test.missed)
				})
			}
		})
	}
}

func TestDistrustedFilterRejectsNobodyAndCountsWhatItLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newAuditRig(t, command.Options{}, "BF")
		r.expect("GUARD.CHECK k t sample", replyLoad)
		r.expect("GUARD.CONFIG k AUDIT 0", "+OK\r\n")
		r.expect("GUARD.CHECK k t row", replyAbsent)
		r.expect("GUARD.DISTRUST k", "+OK\r\n")
		r.expect("GUARD.CHECK k t known row other gone", "*4\r\n+load\r\n+load\r\n+load\r\n+load\r\n")
		r.expect("GUARD.DONE k t FOUND known row other", ":3\r\n")
		r.expect("GUARD.DONE k t MISSING gone", ":1\r\n")
		r.expectOutcome(0, 2)
		r.expect("BF.EXISTS k row", ":0\r\n")
		r.expect("GUARD.DISTRUST missing", "+OK\r\n")
		r.expect("GUARD.CONFIG k AUDIT -1", "-ERR AUDIT must be in the range [0, 2147483647]\r\n")
	})
}
