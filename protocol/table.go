package protocol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/syntax"
)

// A command is declared once. Dispatch, COMMAND and docs/commands.md all come from here.
type command struct {
	// usage is the name, in capitals, and a synopsis that gives the arity and
	// the keys (arguments whose names end in "key"). See package syntax.
	usage   string
	summary string
	flags   flags

	// A command has one of these four. A handler that returns an error has written nothing.

	// read runs in order with the writes around it, under the keyspace's lock. It must not block.
	read func(c *client, v filter.View, args [][]byte) error
	// write plans a mutation, and reply reports how it went.
	write func(c *client, args [][]byte) (filter.Mutation, error)
	reply func(c *client, result filter.Result) error
	// alone runs after the commands before it, under no lock. It cannot be in a transaction.
	alone func(c *client, args [][]byte) error
	// control runs as soon as it is parsed, even within a transaction.
	control func(c *client, args [][]byte)

	// hedge goes with read. Without one, a command that reads filters always needs a current copy.
	hedge *hedge

	// subcommands have usages that start with the second word.
	subcommands []*command

	// newTable works out the rest.
	name, group           string
	args                  syntax.Arg
	leastWords, mostWords int
	firstKey, lastKey     int // lastKey is -1 for all the rest
	role                  role
}

type flags uint16

const (
	// perItem commands take a key and one item. Their handlers take any number, and reply to each.
	perItem flags = 1 << iota
	// affectsNext commands change how the ones after them are read or planned.
	affectsNext
	selectsDB
	whileLoading
	beforeAuth
	// keepsMark commands do not count as the next one for CLIENT CACHING.
	keepsMark
	// privileged commands need the full password, as do all with a write handler.
	privileged
	// listsKeys commands read filters without naming a key. nodeLocal ones name a key, and need no current copy of it.
	listsKeys
	nodeLocal
)

// costly commands end their batch too, so that a pipeline of them does not hold the lock throughout.
const costly = affectsNext

type family struct {
	title, group string
	commands     []*command
}

func families() []family {
	return []family{
		{"Bloom filters", "bf", bloomCommands()},
		{"Cuckoo filters", "cf", cuckooCommands()},
		{"Rebuilds", "bf", rebuildCommands()},
		{"Guarding a database", "guard", guardCommands()},
		{"Dumps", "bf", dumpCommands()},
		{"Keys", "generic", keyCommands()},
		{"Expiry", "generic", expiryCommands()},
		{"Transactions", "transactions", transactionCommands()},
		{"Connection", "connection", append(connectionCommands(), clientCommand())},
		{"Server", "server", append(adminCommands(), infoCommand(), configCommand(), commandCommand())},
		{"Groups", "server", groupCommands()},
		{"Backups", "server", backupCommands()},
	}
}

type table struct {
	families []family
	all      []*command
	byName   map[string]*command
}

func newTable() table {
	t := table{families: families(), byName: map[string]*command{}}
	for _, family := range t.families {
		for _, cmd := range family.commands {
			cmd.derive(family.group, nil)
			t.all, t.byName[cmd.name] = append(t.all, cmd), cmd
		}
	}
	return t
}

func (cmd *command) derive(group string, parent *command) {
	name, synopsis, _ := strings.Cut(cmd.usage, " ")
	cmd.name, cmd.group, cmd.args = strings.ToLower(name), group, syntax.Parse(synopsis)
	words := 1
	if parent != nil {
		cmd.name, cmd.usage, words = parent.name+"|"+cmd.name, strings.ToUpper(parent.name)+" "+cmd.usage, 2
		cmd.flags |= parent.flags
	}
	least, most := cmd.args.Words()
	cmd.leastWords, cmd.mostWords = words+least, words+most
	for i, arg := range cmd.args.Parts {
		if strings.HasSuffix(arg.Word, "key") {
			if cmd.lastKey = words + i; cmd.firstKey == 0 {
				cmd.firstKey = cmd.lastKey
			}
			if arg.Repeated {
				cmd.lastKey = -1
			}
		}
	}
	switch {
	case cmd.write != nil || cmd.flags&privileged != 0:
		cmd.role = writer
	case cmd.flags&beforeAuth == 0:
		cmd.role = reader
	}
	if cmd.subcommands != nil {
		cmd.subcommands = append(cmd.subcommands, helpCommand(cmd))
	}
	for _, sub := range cmd.subcommands {
		sub.derive(group, cmd)
	}
}

func (t table) find(name []byte) *command {
	var lower [32]byte
	if len(name) > len(lower) {
		return nil
	}
	for i, b := range name {
		if lower[i] = b; 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return t.byName[string(lower[:len(name)])]
}

func (cmd *command) subcommand(name []byte) (*command, error) {
	i := slices.IndexFunc(cmd.subcommands, func(sub *command) bool { return is(name, sub.name[len(cmd.name)+1:]) })
	if i < 0 {
		return nil, fmt.Errorf("unknown subcommand '%.128s'. Try %s HELP.", name, strings.ToUpper(cmd.name)) //nolint:revive,staticcheck // Redis's text
	}
	return cmd.subcommands[i], nil
}

func (cmd *command) keys(args [][]byte) [][]byte {
	switch {
	case cmd.firstKey == 0:
		return nil
	case cmd.lastKey < 0:
		return args[cmd.firstKey:]
	default:
		return args[cmd.firstKey : cmd.lastKey+1]
	}
}

func (cmd *command) checkKeys(args [][]byte) error {
	for _, key := range cmd.keys(args) {
		if len(key) > maxKeySize {
			return errKeySize
		}
	}
	return nil
}
