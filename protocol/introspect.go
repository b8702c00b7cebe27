package protocol

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/syntax"
	"github.com/weir/weir/protocol/resp"
)

func commandCommand() *command {
	return &command{
		usage: "COMMAND [subcommand]...", summary: "Describes every command.", flags: whileLoading, read: commandInfo,
		subcommands: []*command{
			{usage: "COUNT", summary: "Counts the commands.", read: commandCount},
			{usage: "LIST", summary: "Names the commands.", read: commandList},
			{usage: "INFO [name]...", summary: "Gives commands' arity, flags and key positions.", read: commandInfo},
			{usage: "DOCS [name]...", summary: "Gives commands' summaries and arguments.", read: commandDocs},
			{usage: "GETKEYS name [argument]...", summary: "Picks out a command's keys.", read: commandGetKeys},
		},
	}
}

func helpCommand(parent *command) *command {
	return &command{usage: "HELP", summary: "Lists the subcommands.", read: func(c *client, _ filter.View, _ [][]byte) error {
		c.out.Array(2 * len(parent.subcommands))
		for _, sub := range parent.subcommands {
			c.out.Simple(sub.usage)
			c.out.Simple("    " + sub.summary)
		}
		return nil
	}}
}

// named returns the commands named after the subcommand, with nil for each unknown one, or else all.
func (t table) named(args [][]byte) (commands []*command) {
	if len(args) <= 2 {
		return slices.Clone(t.all)
	}
	seen := map[*command]bool{}
	for _, name := range args[2:] {
		parent, sub, isSub := strings.Cut(string(name), "|")
		cmd := t.find([]byte(parent))
		if cmd != nil && isSub {
			cmd, _ = cmd.subcommand([]byte(sub))
		}
		// Repeats would let a small request ask for gigabytes.
		if cmd == nil || !seen[cmd] {
			commands, seen[cmd] = append(commands, cmd), true
		}
	}
	return commands
}

func commandCount(c *client, _ filter.View, _ [][]byte) error {
	c.out.Int(int64(len(c.server.table.all)))
	return nil
}

func commandList(c *client, _ filter.View, _ [][]byte) error {
	c.out.Array(len(c.server.table.all))
	for _, cmd := range c.server.table.all {
		c.out.String(cmd.name)
	}
	return nil
}

func commandGetKeys(c *client, _ filter.View, args [][]byte) error {
	cmd, args := c.server.table.find(args[2]), args[2:]
	if cmd != nil && cmd.subcommands != nil && len(args) > 1 {
		cmd, _ = cmd.subcommand(args[1])
	}
	switch {
	case cmd == nil:
		return replyError("ERR Invalid command specified")
	case cmd.firstKey == 0:
		return replyError("ERR The command has no key arguments")
	case len(args) < cmd.leastWords:
		return replyError("ERR Invalid number of arguments specified for command")
	}
	c.out.Array(len(cmd.keys(args)))
	for _, key := range cmd.keys(args) {
		c.out.Bulk(key)
	}
	return nil
}

func commandInfo(c *client, _ filter.View, args [][]byte) error {
	c.writeInfos(c.server.table.named(args))
	return nil
}

func (c *client) writeInfos(commands []*command) {
	c.out.Array(len(commands))
	for _, cmd := range commands {
		if cmd == nil {
			c.out.Null()
			continue
		}
		arity := cmd.leastWords
		if cmd.mostWords > arity {
			arity = -arity
		}
		c.out.Array(10)
		c.out.String(cmd.name)
		c.out.Value(arity)
		c.writeSet(cmd.flagNames(), c.out.Simple)
		c.out.Value(cmd.firstKey)
		c.out.Value(cmd.lastKey)
		c.out.Value(min(cmd.firstKey, 1))
		for range 3 { // no ACL categories, tips or key specifications
			c.out.Set(0)
		}
		c.writeInfos(cmd.subcommands)
	}
}

func (cmd *command) flagNames() []string {
	hasKeys := cmd.firstKey > 0
	return namesIf(
		flagged{"write", cmd.write != nil || cmd.role == writer && hasKeys},
		flagged{"readonly", cmd.read != nil && cmd.role < writer && hasKeys},
		flagged{"admin", cmd.flags&privileged != 0 && !hasKeys},
		flagged{"loading", cmd.flags&whileLoading != 0},
		flagged{"no_auth", cmd.role == stranger},
		flagged{"no_multi", cmd.alone != nil},
	)
}

func commandDocs(c *client, _ filter.View, args [][]byte) error {
	c.writeDocs(slices.DeleteFunc(c.server.table.named(args), func(cmd *command) bool { return cmd == nil }))
	return nil
}

func (c *client) writeDocs(commands []*command) {
	c.out.Map(len(commands))
	for _, cmd := range commands {
		fields := []resp.Field{{Name: "summary", Value: cmd.summary}, {Name: "group", Value: cmd.group}}
		if cmd.subcommands != nil {
			fields = append(fields, resp.Field{Name: "subcommands", Value: func() { c.writeDocs(cmd.subcommands) }})
		} else if cmd.args.Parts != nil {
			fields = append(fields, c.argumentsField(cmd.args.Parts))
		}
		c.out.String(cmd.name)
		c.out.Fields(fields...)
	}
}

func (c *client) argumentsField(args []syntax.Arg) resp.Field {
	return resp.Field{Name: "arguments", Value: func() {
		c.out.Array(len(args))
		for _, arg := range args {
			c.writeArgument(arg)
		}
	}}
}

func (c *client) writeArgument(arg syntax.Arg) {
	kind, fields := "string", []resp.Field{{Name: "name", Value: cmp.Or(strings.ToLower(arg.Word), "option")}}
	switch {
	case arg.Literal():
		kind, fields = "pure-token", append(fields, resp.Field{Name: "token", Value: arg.Word})
	case arg.Choice:
		kind, fields = "oneof", append(fields, c.argumentsField(arg.Parts))
	case arg.Parts != nil:
		kind, fields = "block", append(fields, c.argumentsField(arg.Parts))
	case strings.HasSuffix(arg.Word, "key"):
		kind = "key"
	}
	flags := namesIf(flagged{"optional", arg.Optional}, flagged{"multiple", arg.Repeated})
	c.out.Fields(append(fields,
		resp.Field{Name: "type", Value: kind},
		resp.Field{Name: "flags", Value: func() { c.writeSet(flags, c.out.Simple) }},
	)...)
}

type flagged struct {
	name string
	on   bool
}

func namesIf(flags ...flagged) (names []string) {
	for _, flag := range flags {
		if flag.on {
			names = append(names, flag.name)
		}
	}
	return names
}

func (c *client) writeSet(members []string, write func(string)) {
	c.out.Set(len(members))
	for _, member := range members {
		write(member)
	}
}
