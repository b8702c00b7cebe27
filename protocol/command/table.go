package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/syntax"
)

// Hosted are the commands that only a server with connections can handle, by the family that they join.
type Hosted struct{ Transactions, Connection, Server []*Command }

type family struct {
	title, group string
	commands     []*Command
}

// Table finds commands by name, and describes them.
type Table struct {
	families []family
	all      []*Command
	byName   map[string]*Command
}

// NewTable returns this package's commands together with the hosted ones.
func NewTable(hosted Hosted) *Table {
	t := &Table{byName: map[string]*Command{}, families: []family{
		{"Bloom filters", "bf", bloomCommands()},
		{"Cuckoo filters", "cf", cuckooCommands()},
		{"Rebuilds", "bf", rebuildCommands()},
		{"Guarding a database", "guard", guardCommands()},
		{"Dumps", "bf", dumpCommands()},
		{"Keys", "generic", keyCommands()},
		{"Expiry", "generic", expiryCommands()},
		{"Scripts", "scripting", scriptCommands()},
		{"Transactions", "transactions", hosted.Transactions},
		{"Connection", "connection", append(basicCommands(), hosted.Connection...)},
		{"Server", "server", slices.Concat(hosted.Server, adminCommands(), []*Command{configCommand(), commandCommand()})},
		{"Groups", "server", append(groupCommands(), replicationCommands()...)},
		{"Clusters", "cluster", clusterCommands()},
		{"Backups", "server", backupCommands()},
	}}
	for _, family := range t.families {
		for _, cmd := range family.commands {
			cmd.derive(family.group, nil)
			t.all, t.byName[cmd.Name] = append(t.all, cmd), cmd
		}
	}
	return t
}

// derive works out all that follows from a command's declaration.
func (cmd *Command) derive(group string, parent *Command) {
	name, synopsis, _ := strings.Cut(cmd.Usage, " ")
	cmd.Name, cmd.group, cmd.args = strings.ToLower(name), group, syntax.Parse(synopsis)
	words := 1
	if parent != nil {
		cmd.Name, cmd.Usage, words = parent.Name+"|"+cmd.Name, strings.ToUpper(parent.Name)+" "+cmd.Usage, 2
		cmd.Flags |= parent.Flags
	}
	least, most := cmd.args.Words()
	cmd.leastWords, cmd.mostWords = words+least, words+most
	for i, arg := range cmd.args.Parts {
		if strings.HasSuffix(arg.Word, "key") && !cmd.RunsScript() {
			cmd.lastKey = words + i
			if cmd.firstKey == 0 {
				cmd.firstKey = cmd.lastKey
			}
			if arg.Repeated {
				cmd.lastKey = -1
			}
		}
	}
	cmd.handler = cmd.Read
	if cmd.Act != nil {
		cmd.handler = cmd.Act
	}
	cmd.readsFilters = cmd.handler != nil && (cmd.firstKey != 0 || cmd.Flags&listsKeys != 0) && cmd.Flags&nodeLocal == 0
	switch {
	case cmd.Write != nil || cmd.Flags&Privileged != 0:
		cmd.Role = Writer
	case cmd.Flags&BeforeAuth == 0:
		cmd.Role = Reader
	}
	if cmd.Subcommands != nil {
		cmd.Subcommands = append(cmd.Subcommands, helpCommand(cmd))
	}
	for _, sub := range cmd.Subcommands {
		sub.derive(group, cmd)
	}
}

func (t *Table) find(name []byte) *Command {
	var lower [32]byte
	if len(name) > len(lower) {
		return nil
	}
	for i, b := range name {
		lower[i] = b
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return t.byName[string(lower[:len(name)])]
}

// findByFullName also takes a subcommand's name, as in "memory|usage".
func (t *Table) findByFullName(name string) *Command {
	parent, sub, isSub := strings.Cut(name, "|")
	cmd := t.find([]byte(parent))
	if cmd != nil && isSub {
		cmd, _ = cmd.subcommand([]byte(sub))
	}
	return cmd
}

func (cmd *Command) subcommand(name []byte) (*Command, error) {
	i := slices.IndexFunc(cmd.Subcommands, func(sub *Command) bool { return Is(name, sub.Name[len(cmd.Name)+1:]) })
	if i < 0 {
		return nil, fmt.Errorf("unknown subcommand '%.128s'. Try %s HELP.", name, strings.ToUpper(cmd.Name)) //nolint:revive,staticcheck // Redis's text
	}
	return cmd.Subcommands[i], nil
}

func (cmd *Command) keys(args [][]byte) [][]byte {
	switch {
	case cmd.RunsScript():
		keys, _, _ := splitKeys(args) // A command that is in error has none.
		return keys
	case cmd.firstKey == 0:
		return nil
	case cmd.lastKey < 0:
		return args[cmd.firstKey:]
	default:
		return args[cmd.firstKey : cmd.lastKey+1]
	}
}
