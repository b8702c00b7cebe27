package command

import (
	"math/rand/v2"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/script"
)

// A script whose text names no write runs as a read does, on this node alone. Any other
// becomes a mutation, and runs inside Apply on every member. Neither is trusted to be
// what it seemed: one that runs as a read cannot write.

// ErrRunsLong means that a command has had no effect, and is to be run again in a paced view. No client sees it.
var ErrRunsLong = script.ErrNotBrief

const errNoScript = Error("NOSCRIPT No matching script. Please use EVAL.")

func scriptCommands() []*Command {
	const arguments = " numkeys [key]... [argument]..."
	bySource := func(c *script.Cache, source []byte) (*script.Program, error) { return c.Load(source) }
	bySHA := func(c *script.Cache, sha []byte) (*script.Program, error) {
		if program := c.Find(sha); program != nil {
			return program, nil
		}
		return nil, errNoScript
	}
	eval := func(usage, summary string, flags Flags, find scriptFinder) *Command {
		return &Command{Usage: usage + arguments, Summary: summary, Flags: runsScript | flags, Resolve: resolveScript(find)}
	}
	return []*Command{
		eval("EVAL script", "Runs a [Lua script](scripts.md), atomically to readers and across a crash.", mayWrite, bySource),
		eval("EVALSHA sha1", "Runs a script that this server has seen, or answers `NOSCRIPT`.", mayWrite, bySHA),
		eval("EVAL_RO script", "Runs a script that may only read.", 0, bySource),
		eval("EVALSHA_RO sha1", "Runs a script that this server has seen, and that may only read.", 0, bySHA),
		// These act when they are prepared, as that is when the scripts after them are looked for.
		{Usage: "SCRIPT subcommand...", Summary: "Manages this server's cache of scripts.", Subcommands: []*Command{
			{Usage: "LOAD script", Summary: "Compiles a script, and answers its digest.", Prepare: loadScript},
			{Usage: "EXISTS sha1...", Summary: "Answers 1 for each script that is in the cache.", Prepare: findScripts},
			{Usage: "FLUSH [ASYNC|SYNC]", Summary: "Empties the cache.", Flags: Privileged, Prepare: flushScripts},
			{
				Usage: "KILL", Summary: "Answers `NOTBUSY`, as every script ends by itself.",
				Read: func(*Session, filter.View, [][]byte) error {
					return Error("NOTBUSY No scripts in execution right now.")
				},
			},
		}},
	}
}

func loadScript(s *Session, args [][]byte) (Handler, error) {
	program, err := s.env.scripts.cache.Load(args[2])
	return func(s *Session, _ filter.View, _ [][]byte) error {
		s.Out.String(program.SHA)
		return nil
	}, err
}

func findScripts(s *Session, args [][]byte) (Handler, error) {
	found := make([]int64, len(args[2:]))
	for i, sha := range args[2:] {
		if s.env.scripts.cache.Find(sha) != nil {
			found[i] = 1
		}
	}
	return func(s *Session, _ filter.View, _ [][]byte) error {
		s.Out.Array(len(found))
		for _, answer := range found {
			s.Out.Int(answer)
		}
		return nil
	}, nil
}

func flushScripts(s *Session, args [][]byte) (Handler, error) {
	if len(args) > 2 && !Is(args[2], "async") && !Is(args[2], "sync") {
		return nil, Error("ERR SCRIPT FLUSH only support SYNC|ASYNC option")
	}
	s.env.scripts.cache.Flush()
	return func(s *Session, _ filter.View, _ [][]byte) error { return s.OKUnless(nil) }, nil
}

// splitKeys reads the arguments "script numkeys key... argument...".
func splitKeys(args [][]byte) (keys, rest [][]byte, _ error) {
	count, err := ParseInt(args[2])
	switch rest = args[3:]; {
	case err != nil:
		return nil, nil, err
	case count < 0:
		return nil, nil, Error("ERR Number of keys can't be negative")
	case count > int64(len(rest)):
		return nil, nil, Error("ERR Number of keys can't be greater than number of args")
	}
	return rest[:count], rest[count:], nil
}

// RunsScript reports whether the command may need a paced view. See [ErrRunsLong].
func (cmd *Command) RunsScript() bool { return cmd.Flags&runsScript != 0 }

type scriptFinder = func(*script.Cache, []byte) (*script.Program, error)

func resolveScript(find scriptFinder) func(*Session, *Command, [][]byte) (*Command, error) {
	return func(s *Session, cmd *Command, args [][]byte) (*Command, error) {
		keys, _, err := splitKeys(args)
		if err != nil {
			return nil, err
		}
		program, err := find(&s.env.scripts.cache, args[1])
		if err != nil {
			return nil, err
		}
		if cmd.Flags&mayWrite == 0 && program.HasShebang && !program.NoWrites {
			return nil, Error("ERR Can not execute a script with write flag using *_ro command.")
		}
		if s.Gate.NeedsKeys() && s.env.Table.mayCall(program, func(cmd *Command) bool { return cmd.Flags&LooksUp != 0 }) {
			for _, name := range keys {
				s.Gate.expectKey(s.DB, name)
			}
		}
		if last := s.lastScript; last.eval != cmd || last.program != program || last.role != s.Role {
			s.lastScript = resolvedScript{cmd, program, s.Role, s.scriptCommand(*cmd, program)}
		}
		return s.lastScript.resolved, nil
	}
}

// A resolvedScript saves a session that repeats a script from making its command again.
type resolvedScript struct {
	eval     *Command
	program  *script.Program
	role     Role
	resolved *Command
}

// scriptCommand makes EVAL into a read or a write that runs one program.
func (s *Session) scriptCommand(cmd Command, program *script.Program) *Command {
	cmd.Resolve = nil
	if cmd.Flags&mayWrite != 0 && s.Role == Writer && !program.NoWrites &&
		s.env.Table.mayCall(program, func(called *Command) bool { return called.Write != nil }) {
		cmd.Write = planScript(program)
		cmd.Reply = func(_ *Session, result filter.Result) error { return result.Err } // or else the interpreter has replied
		return &cmd
	}
	cmd.readsFilters = true
	cmd.Flags |= listsKeys // it may read keys that it did not name
	cmd.handler = func(s *Session, v filter.View, args [][]byte) error {
		keys, rest, _ := splitKeys(args)
		return s.env.scripts.read(s, v, script.Run{Program: program, Keys: keys, Args: rest, Seed: rand.Uint64(), Brief: !v.Paced()})
	}
	return &cmd
}

// mayCall reports whether a script's text leaves room for a command of some kind.
func (t *Table) mayCall(program *script.Program, isOfKind func(*Command) bool) bool {
	return program.CallsOthers || slices.ContainsFunc(program.Commands, func(name string) bool {
		cmd := t.find([]byte(name))
		return cmd != nil && isOfKind(cmd)
	})
}

func planScript(program *script.Program) writeHandler {
	return func(s *Session, args [][]byte) (filter.Mutation, error) {
		keys, rest, err := splitKeys(args)
		defaults := s.env.defaults.Load()
		return &filter.Script{
			Source: program.Source, DB: s.DB, Keys: keys, Args: rest, Seed: s.env.Salt(),
			Defaults: defaults.filters, MaxTables: defaults.maxTables, MaxMemory: s.env.Keyspace.MaxMemory(),
			Caller: s,
		}, err
	}
}

// vouchForScripts stores in each script of an entry what the source's gate says, as no member could ask while it applies.
func (s *Session) vouchForScripts(entry *filter.Entry) {
	if !s.Gate.follows() {
		return
	}
	for _, mutation := range entry.Mutations {
		if m, ok := mutation.(*filter.Script); ok {
			s.Gate.WaitForSource(s.env.ctx)
			for _, key := range m.DistinctKeys() {
				_, isFollowed := s.env.Keyspace.Following().Keys()[key]
				if name := []byte(key.Name); isFollowed && (s.Gate.has(m.DB, name) || s.Gate.source.Open(m.DB, name)) {
					m.Current = append(m.Current, name)
				}
			}
		}
	}
}
