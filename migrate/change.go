package migrate

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/glob"
)

// An effect is what a command did to a key.
type effect uint8

const (
	// itemsEdited and expiryEdited can be repeated on the target. The first may also have created the filter.
	itemsEdited effect = iota
	expiryEdited
	// reserved made an empty filter.
	reserved
	// removed left no filter at the key, if it ever held one.
	removed
	// overwritten is any other type's write. If the key held a filter, it probably no longer does.
	overwritten
	// replaced left contents that the stream does not show, which may be a filter.
	replaced
)

// A change is one command's effect on one key.
type change struct {
	key    string
	offset int64 // of the command's end in the stream
	effect effect
	edit
}

// An edit is a command for the target, without its key. Adds are always one of the three INSERT commands.
type edit struct {
	verb string
	args []string
}

const (
	bloomInsert    = "BF.INSERT"
	cuckooInsert   = "CF.INSERT"
	cuckooInsertNX = "CF.INSERTNX"
	cuckooDelete   = "CF.DEL"
)

// inserts maps each command that adds to the one that repeats it.
var inserts = map[string]string{
	"BF.ADD": bloomInsert, "BF.MADD": bloomInsert, bloomInsert: bloomInsert,
	"CF.ADD": cuckooInsert, cuckooInsert: cuckooInsert,
	"CF.ADDNX": cuckooInsertNX, cuckooInsertNX: cuckooInsertNX,
}

func (e edit) adds() bool { return inserts[e.verb] != "" }

// size is roughly the memory that the change takes.
func (c change) size() int {
	const perChange, perArg = 96, 24
	size := perChange + len(c.key)
	for _, arg := range c.args {
		size += perArg + len(arg)
	}
	return size
}

// A translator turns a replication stream into the changes to one database's matching keys.
type translator struct {
	db      string
	pattern *glob.Pattern

	selected      string
	inTransaction bool
	changes       []change // since the last were handed on
	offset        int64
}

func newTranslator(db int, pattern string) *translator {
	return &translator{db: strconv.Itoa(db), pattern: glob.New(pattern), selected: "0"}
}

// translate takes a command that ends at an offset. Once a transaction is
// whole it returns its changes, which are valid until the next call.
func (t *translator) translate(command [][]byte, offset int64) (changes []change, whole bool, _ error) {
	if !t.inTransaction {
		t.changes = t.changes[:0]
	}
	t.offset = offset
	err := t.command(strings.ToUpper(string(command[0])), command[1:])
	return t.changes, !t.inTransaction, errors.Join(err, t.pattern.Err())
}

func (t *translator) command(name string, args [][]byte) error {
	switch {
	case name == "MULTI", name == "EXEC":
		t.inTransaction = name == "MULTI"
	case name == "FLUSHALL", name == "FLUSHDB" && t.selected == t.db, name == "SWAPDB" && slices.ContainsFunc(args, is(t.db)):
		// This is more likely a tidying of the old server than a wish to lose every filter.
		return fmt.Errorf("it was sent %s, which is not passed on, so the target keeps its filters", name)
	case name == "EVAL", name == "EVALSHA":
		return errors.New("it replicates whole scripts, and a live move needs their effects; set lua-replicate-commands to yes")
	case len(args) == 0, name == "PUBLISH", name == "SPUBLISH", name == "REPLCONF", name == "FUNCTION", name == "SCRIPT":
	case name == "SELECT":
		t.selected = string(args[0])
	case len(args) > 1 && slices.Contains([]string{"RENAME", "RENAMENX", "MOVE", "COPY"}, name):
		t.transfer(name, args)
	case t.selected == t.db:
		t.write(name, args)
	}
	return nil
}

func (t *translator) transfer(name string, args [][]byte) {
	key, db := args[1], t.selected
	if name == "MOVE" {
		key, db = args[0], string(args[1])
	} else if i := slices.IndexFunc(args[2:], is("DB")); i >= 0 && i+3 < len(args) {
		db = string(args[i+3])
	}
	if name != "COPY" && t.selected == t.db {
		t.note(args[0], removed, "", nil)
	}
	if db == t.db {
		t.note(key, replaced, "", nil)
	}
}

func (t *translator) write(name string, args [][]byte) {
	key, rest := args[0], args[1:]
	switch name {
	case bloomInsert, cuckooInsert, cuckooInsertNX:
		// RedisBloom knows ITEMS by its first letter, which no other option or value has.
		items := slices.IndexFunc(rest, func(arg []byte) bool { return len(arg) > 0 && (arg[0] == 'I' || arg[0] == 'i') })
		t.note(key, itemsEdited, name, rest[items+1:])
	case "BF.ADD", "BF.MADD", "CF.ADD", "CF.ADDNX":
		t.note(key, itemsEdited, inserts[name], rest)
	case cuckooDelete, "CF.COMPACT":
		t.note(key, itemsEdited, name, rest)
	case "EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT", "PERSIST":
		// A condition such as NX held, or the command would not be in the stream.
		t.note(key, expiryEdited, name, rest[:min(1, len(rest))])
	case "BF.RESERVE", "CF.RESERVE":
		t.note(key, reserved, "", nil)
	case "DEL", "UNLINK":
		for _, key := range args {
			t.note(key, removed, "", nil)
		}
	default:
		if strings.HasPrefix(name, "RESTORE") || strings.HasPrefix(name, "BF.") || strings.HasPrefix(name, "CF.") {
			t.note(key, replaced, "", nil)
		} else {
			t.note(key, overwritten, "", nil)
		}
	}
}

func (t *translator) note(key []byte, effect effect, verb string, args [][]byte) {
	c := change{key: string(key), offset: t.offset, effect: effect, edit: edit{verb: verb}}
	if !t.pattern.Match(c.key) || isTemporary(c.key) {
		return
	}
	c.args = make([]string, len(args))
	for i, arg := range args {
		c.args[i] = string(arg)
	}
	t.changes = append(t.changes, c)
}

func is(word string) func([]byte) bool {
	return func(arg []byte) bool { return bytes.EqualFold(arg, []byte(word)) }
}
