// Package command has the table of commands, and the handlers of all those
// that are not about a connection. It knows of no socket: a handler works on a
// [Session], and leaves its reply in the session's buffer.
//
//	Admit -> Prepare -+-> Run (Read, Act) ............... under the keyspace's lock
//	                  +-> Plan (Write) -> the log -> Reply
//	                  +-> Alone ......................... under no lock
//
// [Session.Call] takes one command through those stages, and package protocol
// takes a whole pipeline through each at once.
//
// A handler that returns an error has written no reply. Nothing that runs under
// the keyspace's lock waits for the disk or the network. No handler says
// "absent" without asking the gate, which gate.go explains.
package command

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/syntax"
)

// docs/configuration.md states these limits.
const (
	MaxKeySize     = 64 << 10
	maxPatternSize = 1 << 10
)

// Handler runs in order with the writes around it, under the keyspace's lock. It must not block.
type Handler = func(s *Session, v filter.View, args [][]byte) error

// A Command is declared once. Dispatch, COMMAND and docs/commands.md all come from the declaration.
type Command struct {
	// Usage is the name, in capitals, and a synopsis that gives the arity and
	// the keys (arguments whose names end in "key"). See package syntax.
	Usage   string
	Summary string
	Flags   Flags

	// A command has one of the following kinds of handler.

	// Read changes nothing but statistics.
	Read Handler
	// Act changes something that is not in the log: the session, a setting, a lease or a dump's cursor.
	Act Handler
	// Prepare does the part of a command that may wait, under no lock, and returns
	// the rest. It must have no visible effect, as a transaction may yet be cancelled.
	Prepare func(s *Session, args [][]byte) (Handler, error)
	// Resolve comes in order with the plans, and returns a command with a Read or a Write handler.
	Resolve func(s *Session, cmd *Command, args [][]byte) (*Command, error)
	// Write plans a mutation, and Reply reports how it went.
	Write writeHandler
	Reply replyHandler
	// Alone runs after the commands before it, under no lock. It cannot be in a transaction.
	Alone func(s *Session, args [][]byte) error
	// Control steers a connection's pipeline. It runs as soon as it is parsed, even within a transaction.
	Control func(s *Session, args [][]byte)

	// Subcommands have usages that start with the second word.
	Subcommands []*Command

	// NewTable works out the rest.

	// Name is in lower case, with a bar before a subcommand's.
	Name string
	// Role is the least that a session needs.
	Role Role

	handler               Handler // Read or Act
	readsFilters          bool
	group                 string
	args                  syntax.Arg
	leastWords, mostWords int
	firstKey, lastKey     int // lastKey is -1 for all the rest
}

// ReadsFilters reports whether the reply depends on this node's copy of the filters, and so on the gate.
func (cmd *Command) ReadsFilters() bool { return cmd.readsFilters }

// TrustsLease reports whether a member's read lease is enough for the command, which it is for all that can only say "absent".
func (cmd *Command) TrustsLease() bool {
	return !cmd.readsFilters || cmd.Flags&(LooksUp|counts) == LooksUp
}

// Needs reports whether the command reads anything that a long entry is busy with.
func (cmd *Command) Needs(busy *filter.Busy, db uint8, args [][]byte) bool {
	return cmd.Flags&(listsKeys|SumsKeys) != 0 || slices.ContainsFunc(cmd.keys(args), func(name []byte) bool { return busy.Has(db, name) })
}

// ReadsLong reports whether the command may hold its view for many milliseconds.
func (cmd *Command) ReadsLong(args [][]byte) bool {
	const manyWords = 1 << 18
	return cmd.Flags&(listsKeys|costly) == listsKeys|costly || cmd.Flags&readsLong != 0 || len(args) > manyWords
}

// Flags say how a command is to be run.
type Flags uint32

// The flags.
const (
	// PerItem commands take a key and one item. Their handlers take any number, and reply to each.
	PerItem Flags = 1 << iota
	// LooksUp commands can say that an item is absent from their key. Their handlers ask the gate themselves.
	LooksUp
	// AffectsNext commands change how the ones after them are read or planned.
	AffectsNext
	SelectsDB
	WhileLoading
	BeforeAuth
	// KeepsCaching commands do not count as the next one for CLIENT CACHING.
	KeepsCaching
	// Privileged commands need the full password, as do all with a Write handler.
	Privileged
	// SumsKeys commands report totals over this node's own copy of the keys.
	SumsKeys
	// listsKeys commands read filters without naming a key.
	listsKeys
	// counts commands look up how many copies an item has.
	counts
	// nodeLocal commands name a key, but need no current copy of it.
	nodeLocal
	// needsCluster commands fail without --cluster.
	needsCluster
	// joinsItems commands have their items joined in one argument.
	joinsItems
	// runsScript commands say how many keys they have, and mayWrite ones let their script write.
	runsScript
	mayWrite
	// readsLong commands read all of a filter's bytes.
	readsLong
	// inScripts commands may be called by a script. Only the interpreter's own table has this flag and the next.
	inScripts
	// inReadsOnly commands may be called only by a script that runs as a read.
	inReadsOnly
)

// costly commands end their batch too, so that a pipeline of them does not hold the lock throughout.
const costly = AffectsNext

// Role is what a session may do. Each includes those before it.
type Role uint8

// The roles.
const (
	Unauthenticated Role = iota
	Reader
	Writer
)
