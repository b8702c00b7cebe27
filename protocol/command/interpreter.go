package command

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
	"github.com/weir/weir/protocol/resp"
	"github.com/weir/weir/protocol/script"
)

// scriptable are the commands that scripts may call. Their replies, errors included, depend only on
// their arguments and the keyspace, and steer stored scripts. So they are part of the stored format.
const scriptable = `
	bf.reserve bf.add bf.madd bf.insert bf.exists bf.mexists bf.bulkadd bf.bulkexists bf.card bf.info
	cf.reserve cf.add cf.addnx cf.insert cf.insertnx cf.exists cf.mexists cf.bulkadd cf.bulkexists cf.count cf.del cf.compact cf.info
	del unlink exists type rename renamenx copy dbsize flushdb flushall memory|usage
	expire pexpire expireat pexpireat ttl pttl expiretime pexpiretime persist
	ping echo select time`

// scriptableInReads list keys in an order that differs between members.
const scriptableInReads = "keys scan"

// A snapshot is due by the size of the log, but a short script may take long to replay.
// So there is one whenever scripts have taken some seconds more than their bytes account for.
const (
	stepsPerLogByte  = 8
	stepsPerSnapshot = 20 * script.MaxSteps
)

// Interpreter runs scripts on this package's handlers.
type Interpreter struct {
	cache    script.Cache
	machines script.Pool
	hosts    sync.Pool

	saveSoon     func()
	unsavedSteps int // guarded by the keyspace's lock
}

// NewInterpreter returns one for a keyspace that replays a log and has no [Env].
func NewInterpreter() *Interpreter {
	table := NewTable(Hosted{})
	for names, flags := range map[string]Flags{scriptable: inScripts, scriptableInReads: inScripts | inReadsOnly} {
		for name := range strings.FieldsSeq(names) {
			table.findByFullName(name).Flags |= flags
		}
	}
	return &Interpreter{saveSoon: func() {}, hosts: sync.Pool{New: func() any { return newScriptHost(table) }}}
}

// Interpret runs a script from the log.
func (in *Interpreter) Interpret(tx *filter.Tx, m *filter.Script) {
	program, err := in.cache.Load(m.Source)
	if err != nil {
		panic("a script in the log does not compile: " + err.Error())
	}
	h := in.hosts.Get().(*scriptHost)
	defer in.release(h)
	h.hosting = hosting{view: tx.View, tx: tx, logged: m}
	h.defaults = defaults{filters: m.Defaults, maxTables: m.MaxTables}
	h.session.env.Keyspace.SetMaxMemory(m.MaxMemory)
	h.session.DB, h.session.Gate = m.DB, Gate{source: loggedSource{hosting: &h.hosting}, sourceWaited: true}
	h.salts.Seed(m.Seed, 1)

	out := &h.unheard
	if caller, ok := m.Caller.(*Session); ok {
		h.caller, out = caller, &caller.Out
	}
	// Nothing can end the run early, as its gate has been waited for.
	steps, _ := in.machines.Execute(script.Run{Program: program, Keys: m.Keys, Args: m.Args, Seed: m.Seed, Host: h}, out)
	h.writeLog()
	in.countSteps(steps, m)
}

func (in *Interpreter) countSteps(steps int, m *filter.Script) {
	steps -= stepsPerLogByte * len(m.Source)
	for _, arg := range m.Args {
		steps -= stepsPerLogByte * (1 + len(arg))
	}
	in.unsavedSteps += max(0, steps)
	if in.unsavedSteps > stepsPerSnapshot {
		in.unsavedSteps = 0
		in.saveSoon()
	}
}

// read runs a script that cannot write. The group's gate has been passed.
func (in *Interpreter) read(s *Session, v filter.View, run script.Run) error {
	h := in.hosts.Get().(*scriptHost)
	defer in.release(h)
	h.hosting = hosting{view: v, caller: s}
	h.session.env.Keyspace.SetMaxMemory(s.env.Keyspace.MaxMemory())
	h.session.DB, h.session.Gate = s.DB, Gate{source: s.Gate.source, sourceWaited: s.Gate.sourceWaited, keys: s.Gate.keys}
	run.Host = h
	_, err := in.machines.Execute(run, &s.Out)
	if err == nil {
		h.writeLog()
	}
	return err
}

func (in *Interpreter) release(h *scriptHost) {
	h.hosting, h.session.Gate = hosting{}, Gate{}
	h.session.items = nil
	in.hosts.Put(h)
}

// A scriptHost runs a script's commands on a session of its own. That session's environment has an empty
// keyspace and nothing of the node's, so a handler can reach only the view and what the script carries.
type scriptHost struct {
	session  *Session
	defaults defaults
	salts    rand.PCG
	hosting
}

// hosting is a host's part in one run.
type hosting struct {
	view filter.View
	// These two are nil for a script that runs as a read.
	tx     *filter.Tx
	logged *filter.Script
	// caller is nil in a replay, and on the other members.
	caller  *Session
	unheard resp.Writer // takes the reply then
	log     []slog.Record
}

func newScriptHost(table *Table) *scriptHost {
	h := new(scriptHost)
	env := &Env{Options: Options{Keyspace: filter.New(nil, 0, h.now), Salt: h.salts.Uint64}, Table: table, now: h.now}
	env.defaults.Store(&h.defaults)
	env.SetLoaded()
	h.session = env.NewSession(Writer)
	return h
}

func (h *scriptHost) now() time.Time {
	if h.tx == nil {
		return time.Now()
	}
	return time.UnixMilli(h.tx.Time())
}

// Pause is part of [script.Host].
func (h *scriptHost) Pause() { h.view.Pause() }

// Log is part of [script.Host]. It keeps the line until the end, as a read may yet start again.
func (h *scriptHost) Log(level slog.Level, message string) {
	const mostLines = 1000
	if h.caller != nil && len(h.log) < mostLines && h.caller.env.Logger.Enabled(context.Background(), level) {
		h.log = append(h.log, slog.Record{Level: level, Message: message})
	}
}

func (h *scriptHost) writeLog() {
	for _, line := range h.log {
		h.caller.env.Logger.Log(context.Background(), line.Level, "a script called redis.log", "text", line.Message)
	}
}

// Call is part of [script.Host].
func (h *scriptHost) Call(args [][]byte, resp3 bool) (reply []byte, steps int, _ error) {
	s := h.session
	s.Out, s.items = resp.Writer{Bytes: s.Out.Bytes[:0], RESP3: resp3}, s.items[:0]
	cmd, err := h.admit(args)
	switch {
	case err != nil:
	case cmd.Write != nil:
		steps, err = h.write(cmd, args)
	default:
		steps, err = h.read(cmd, args)
	}
	if errors.Is(err, ErrMustWait) {
		h.caller.Gate.expectKey(s.DB, args[1])
	}
	if errors.Is(err, ErrMustWait) || errors.Is(err, ErrRunsLong) {
		return nil, 0, err
	}
	if err != nil {
		s.Out.Error(wording(err))
	}
	return s.Out.Bytes, steps, nil
}

func (h *scriptHost) admit(args [][]byte) (*Command, error) {
	cmd := h.session.env.Table.find(args[0])
	if cmd != nil && cmd.Subcommands != nil && len(args) > 1 {
		cmd, _ = cmd.subcommand(args[1])
	}
	switch {
	case cmd == nil || cmd.Flags&inScripts == 0: // One text serves for both, so that a later command changes no stored script's course.
		return nil, Errorf("ERR Unknown Redis command called from script, or one that scripts may not call: '%.128s'", args[0])
	case len(args) < cmd.leastWords || len(args) > cmd.mostWords:
		return nil, Error("ERR Wrong number of args calling Redis command from script")
	case cmd.Flags&inReadsOnly != 0 && h.tx != nil:
		return nil, Errorf("ERR a script that may write cannot call '%s'", cmd.Name)
	case cmd.Write != nil && h.tx == nil && h.caller.Role < Writer:
		return nil, h.caller.errForbidden(cmd)
	case cmd.Write != nil && h.tx == nil:
		return nil, Error("ERR Write commands are not allowed from read-only scripts.")
	}
	return cmd, h.checkSlots(cmd, args)
}

// checkSlots keeps a shard from saying "absent" of a key that the script did not name, and that is elsewhere.
func (h *scriptHost) checkSlots(cmd *Command, args [][]byte) error {
	table := h.view.Slots()
	if table == nil {
		return nil
	}
	if cmd.Flags&SelectsDB != 0 && DBAfter(0, args) != 0 {
		return Error("ERR SELECT is not allowed in cluster mode")
	}
	for _, key := range cmd.keys(args) {
		if state := table.At(hashslot.Of(key)).State; state != filter.SlotHeld && state != filter.SlotLeaving {
			return Error("ERR Script attempted to access a non local key in a cluster node")
		}
	}
	return nil
}

func (h *scriptHost) read(cmd *Command, args [][]byte) (steps int, _ error) {
	if h.caller != nil && h.caller.Tracking.On {
		h.caller.track(cmd, args)
	}
	if cmd.ReadsLong(args) {
		if !h.view.Paced() {
			return 0, ErrRunsLong
		}
		keys, _ := h.view.Len(h.session.DB)
		steps = min(keys, longCommandSteps)
	}
	if cmd.Flags&LooksUp != 0 {
		steps += lookupSteps(h.view.Get(h.session.DB, args[1]), cmd, args)
	}
	if steps > script.MaxSteps {
		return script.MaxSteps, errTooManySteps
	}
	return steps, cmd.handler(h.session, h.view, args)
}

func (h *scriptHost) write(cmd *Command, args [][]byte) (steps int, _ error) {
	mutation, err := h.session.Plan(cmd, args)
	if err != nil {
		return 0, err
	}
	if m, ok := mutation.(*filter.Copy); ok && m.To.DB != 0 && h.view.Slots() != nil {
		return 0, Error("ERR Copying to another database is not allowed in cluster mode")
	}
	steps = itemSteps(h.view, mutation)
	if steps > script.MaxSteps {
		return script.MaxSteps, errTooManySteps
	}
	keys := cmd.keys(args)
	before := h.memory(keys)
	result := h.tx.Perform(mutation)
	steps += refusalSteps(result) + memorySteps(mutation, before, h.memory(keys))
	return steps, cmd.Reply(h.session, result)
}

func (h *scriptHost) memory(keys [][]byte) (size int64) {
	for _, name := range keys {
		if f := h.view.Get(h.session.DB, name); f != nil {
			size += f.Memory()
		}
	}
	return size
}

// loggedSource is the source's gate as a script in the log recorded it. A session that has waited uses only these methods.
type loggedSource struct {
	SourceGate
	*hosting
}

func (l loggedSource) Follows() bool { return true }

func (l loggedSource) Open(db uint8, name []byte) bool {
	declared := l.view.Declared(filter.Key{DB: db, Name: string(name)})
	return declared == nil || !declared.IsFollowed() ||
		db == l.logged.DB && slices.ContainsFunc(l.logged.Current, func(current []byte) bool { return bytes.Equal(current, name) })
}
