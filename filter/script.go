package filter

import (
	"fmt"
	"iter"
	"runtime/debug"

	"github.com/weir/weir/internal/codec"
)

// Script is a client's program. It runs inside Apply, and so sees its own writes
// and is as atomic as any entry. It carries all of its node's state that it may depend on.
type Script struct {
	Source     []byte
	DB         uint8
	Keys, Args [][]byte
	// Seed is for random numbers and salts.
	Seed uint64

	// These are the node's settings. Defaults are for Bloom and cuckoo filters.
	Defaults  [2]Settings
	MaxTables int
	MaxMemory int64

	// Of the keys that follow a table, only those in Current may say "absent".
	Current [][]byte

	// Caller is the interpreter's, on the node where a client waits. It is not stored.
	Caller any
}

// An Interpreter runs scripts, and must be as deterministic as any mutation. It writes through [Tx.Perform].
type Interpreter interface{ Interpret(*Tx, *Script) }

// SetInterpreter must come before the first entry that has a script, in a recovery too.
func (ks *Keyspace) SetInterpreter(interpreter Interpreter) { ks.interpreter = interpreter }

func (*Script) op() op { return opScript }

func (*Script) level() Level { return SecondLevel }

func (m *Script) code(c *codec.Codec) {
	c.Bytes(&m.Source)
	codeDatabase(c, &m.DB)
	c.Items(&m.Keys)
	c.Items(&m.Args)
	c.Word(&m.Seed)
	for i := range m.Defaults { // Settings.code would tie a cuckoo filter's rate to a bucket size that a command may change.
		defaults := &m.Defaults[i]
		defaults.Kind.code(c)
		codec.Int(c, &defaults.Capacity)
		c.Float(&defaults.ErrorRate)
		codec.Int(c, &defaults.Expansion)
		codec.Int(c, &defaults.BucketSize)
		codec.Int(c, &defaults.MaxIterations)
	}
	codec.Int(c, &m.MaxTables)
	codec.Int(c, &m.MaxMemory)
	c.Items(&m.Current)
}

// A runningScript is the state of a Tx while it is in one.
type runningScript struct {
	// panicked is the cause and stack of a mutation's panic, from which the interpreter has recovered.
	panicked string
}

func (m *Script) apply(tx *Tx) Result {
	if tx.ks.interpreter == nil {
		panic("the log has a script, and the keyspace has no interpreter")
	}
	tx.script = new(runningScript)
	tx.ks.interpreter.Interpret(tx, m)
	if tx.script.panicked != "" {
		tx.applying = true
		panic(tx.script.panicked)
	}
	tx.script = nil
	return Result{}
}

// Perform applies a mutation that the running script has made.
func (tx *Tx) Perform(m Mutation) Result {
	if err := (&Entry{Mutations: []Mutation{m}}).CheckLevel(tx.entry.Rules); err != nil {
		return Result{Err: err}
	}
	defer func() {
		if cause := recover(); cause != nil {
			tx.script.panicked = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			panic(cause)
		}
	}()
	return tx.perform(m)
}

// DistinctKeys returns each of the script's keys once.
func (m *Script) DistinctKeys() (keys []Key) {
	seen := map[string]bool{}
	for _, name := range m.Keys {
		if !seen[string(name)] {
			keys, seen[string(name)] = append(keys, Key{m.DB, string(name)}), true
		}
	}
	return keys
}

// Adds returns the entry's adds, for when it is refused. A script counts as adding each of its arguments to each of its keys.
func (e *Entry) Adds() iter.Seq[*Add] {
	return func(yield func(*Add) bool) {
		for _, m := range e.Mutations {
			switch m := m.(type) {
			case *Add:
				if !yield(m) {
					return
				}
			case *Script:
				for _, key := range m.DistinctKeys() {
					if !yield(&Add{Key: key, Items: m.Args}) {
						return
					}
				}
			}
		}
	}
}

// Paced reports whether the view may be held for long, if its holder calls Pause.
func (v View) Paced() bool { return v.paced }

// Pause lets the readers of other keys in, if it is time for that.
func (v View) Pause() {
	if v.paced {
		v.ks.step()
	}
}

// Time is the entry's, in Unix milliseconds.
func (tx *Tx) Time() int64 { return tx.entry.Time }

// Slots is [Keyspace.Slots] as of this view.
func (v View) Slots() *SlotTable { return v.ks.header.slots }
