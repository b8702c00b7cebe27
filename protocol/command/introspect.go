package command

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/syntax"
	"github.com/weir/weir/protocol/resp"
)

func commandCommand() *Command {
	return &Command{
		Usage: "COMMAND [subcommand]...", Summary: "Describes every command.", Flags: WhileLoading, Read: commandInfo,
		Subcommands: []*Command{
			{Usage: "COUNT", Summary: "Counts the commands.", Read: commandCount},
			{Usage: "LIST", Summary: "Names the commands.", Read: commandList},
			{Usage: "INFO [name]...", Summary: "Gives commands' arity, flags and key positions.", Read: commandInfo},
			{Usage: "DOCS [name]...", Summary: "Gives commands' summaries and arguments.", Read: commandDocs},
			{Usage: "GETKEYS name [argument]...", Summary: "Picks out a command's keys.", Read: commandGetKeys},
		},
	}
}

func helpCommand(parent *Command) *Command {
	return &Command{Usage: "HELP", Summary: "Lists the subcommands.", Read: func(s *Session, _ filter.View, _ [][]byte) error {
		s.Out.Array(2 * len(parent.Subcommands))
		for _, sub := range parent.Subcommands {
			s.Out.Simple(sub.Usage)
			s.Out.Simple("    " + sub.Summary)
		}
		return nil
	}}
}

// named returns the commands named after the subcommand, with nil for each unknown one, or else all.
func (t *Table) named(args [][]byte) (commands []*Command) {
	if len(args) <= 2 {
		return slices.Clone(t.all)
	}
	seen := map[*Command]bool{}
	for _, name := range args[2:] {
		cmd := t.findByFullName(string(name))
		// Repeats would let a small request ask for gigabytes.
		if cmd == nil || !seen[cmd] {
			commands, seen[cmd] = append(commands, cmd), true
		}
	}
	return commands
}

func commandCount(s *Session, _ filter.View, _ [][]byte) error {
	s.Out.Int(int64(len(s.env.Table.all)))
	return nil
}

func commandList(s *Session, _ filter.View, _ [][]byte) error {
	s.Out.Array(len(s.env.Table.all))
	for _, cmd := range s.env.Table.all {
		s.Out.String(cmd.Name)
	}
	return nil
}

func commandGetKeys(s *Session, _ filter.View, args [][]byte) error {
	cmd, args := s.env.Table.find(args[2]), args[2:]
	if cmd != nil && cmd.Subcommands != nil && len(args) > 1 {
		cmd, _ = cmd.subcommand(args[1])
	}
	switch {
	case cmd == nil:
		return Error("ERR Invalid command specified")
	case cmd.firstKey == 0 && !cmd.RunsScript():
		return Error("ERR The command has no key arguments")
	case len(args) < cmd.leastWords:
		return Error("ERR Invalid number of arguments specified for command")
	}
	s.Out.Array(len(cmd.keys(args)))
	for _, key := range cmd.keys(args) {
		s.Out.Bulk(key)
	}
	return nil
}

func commandInfo(s *Session, _ filter.View, args [][]byte) error {
	s.writeInfos(s.env.Table.named(args))
	return nil
}

func (s *Session) writeInfos(commands []*Command) {
	s.Out.Array(len(commands))
	for _, cmd := range commands {
		if cmd == nil {
			s.Out.Null()
			continue
		}
		arity := cmd.leastWords
		if cmd.mostWords > arity {
			arity = -arity
		}
		s.Out.Array(10)
		s.Out.String(cmd.Name)
		s.Out.Value(arity)
		s.WriteSet(cmd.flagNames(), s.Out.Simple)
		s.Out.Value(cmd.firstKey)
		s.Out.Value(cmd.lastKey)
		s.Out.Value(min(cmd.firstKey, 1))
		for range 3 { // no ACL categories, tips or key specifications
			s.Out.Set(0)
		}
		s.writeInfos(cmd.Subcommands)
	}
}

func (cmd *Command) flagNames() []string {
	hasKeys := cmd.firstKey > 0
	return NamesIf(
		Flagged{"write", cmd.Write != nil || cmd.Role == Writer && hasKeys},
		Flagged{"readonly", cmd.handler != nil && cmd.Role < Writer && hasKeys || cmd.Flags&(runsScript|mayWrite) == runsScript},
		Flagged{"admin", cmd.Flags&Privileged != 0 && !hasKeys},
		Flagged{"loading", cmd.Flags&WhileLoading != 0},
		Flagged{"no_auth", cmd.Role == Unauthenticated},
		Flagged{"no_multi", cmd.Alone != nil},
		Flagged{"movablekeys", cmd.RunsScript()},
	)
}

func commandDocs(s *Session, _ filter.View, args [][]byte) error {
	s.writeDocs(slices.DeleteFunc(s.env.Table.named(args), func(cmd *Command) bool { return cmd == nil }))
	return nil
}

func (s *Session) writeDocs(commands []*Command) {
	s.Out.Map(len(commands))
	for _, cmd := range commands {
		fields := []resp.Field{{Name: "summary", Value: cmd.Summary}, {Name: "group", Value: cmd.group}}
		if cmd.Subcommands != nil {
			fields = append(fields, resp.Field{Name: "subcommands", Value: func() { s.writeDocs(cmd.Subcommands) }})
		} else if cmd.args.Parts != nil {
			fields = append(fields, s.argumentsField(cmd.args.Parts))
		}
		s.Out.String(cmd.Name)
		s.Out.Fields(fields...)
	}
}

func (s *Session) argumentsField(args []syntax.Arg) resp.Field {
	return resp.Field{Name: "arguments", Value: func() {
		s.Out.Array(len(args))
		for _, arg := range args {
			s.writeArgument(arg)
		}
	}}
}

func (s *Session) writeArgument(arg syntax.Arg) {
	kind, fields := "string", []resp.Field{{Name: "name", Value: cmp.Or(strings.ToLower(arg.Word), "option")}}
	switch {
	case arg.Literal():
		kind, fields = "pure-token", append(fields, resp.Field{Name: "token", Value: arg.Word})
	case arg.Choice:
		kind, fields = "oneof", append(fields, s.argumentsField(arg.Parts))
	case arg.Parts != nil:
		kind, fields = "block", append(fields, s.argumentsField(arg.Parts))
	case strings.HasSuffix(arg.Word, "key"):
		kind = "key"
	}
	flags := NamesIf(Flagged{"optional", arg.Optional}, Flagged{"multiple", arg.Repeated})
	s.Out.Fields(append(fields,
		resp.Field{Name: "type", Value: kind},
		resp.Field{Name: "flags", Value: func() { s.WriteSet(flags, s.Out.Simple) }},
	)...)
}

// Flagged is a name that applies only if On is set.
type Flagged struct {
	Name string
	On   bool
}

// NamesIf lists the names that apply.
func NamesIf(flags ...Flagged) (names []string) {
	for _, flag := range flags {
		if flag.On {
			names = append(names, flag.Name)
		}
	}
	return names
}

// WriteSet replies with a set, each of whose members write writes.
func (s *Session) WriteSet(members []string, write func(string)) {
	s.Out.Set(len(members))
	for _, member := range members {
		write(member)
	}
}
