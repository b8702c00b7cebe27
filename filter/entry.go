package filter

import (
	"slices"

	"github.com/weir/weir/internal/codec"
)

// Mutation is one change to the keyspace. Its code method is its stored form, and
// its apply method must depend on nothing but its entry and the keyspace's contents.
type Mutation interface {
	op() op
	code(*codec.Codec)
	apply(*Tx) Result
}

// An op is a mutation's number in the log. Add new ones at the end, with a new [Level].
type op uint8

const (
	opCreate op = iota
	opAdd
	opDeleteItems
	opCompact
	opDelete
	opRename
	opCopy
	opFlush
	opExpire
	opPersist
	opBeginRebuild
	opTrimJournal
	opEndRebuild
	opInstall
	opTrust
	opDistrust
	opDistrustAll
	opConfigureGuard
	opLoadHeader
	opLoadChunk
	opClaimRebuild
	opBeginSuccessor
	opFillSuccessor
	opCarryJournal
	opDeclare
	opUndeclare
	opRequestRebuild
	opInvalidate
	opHeartbeat
	opFoldRebuild
	opTakeOver
	opChangeSlots
	opLoadWhole
	opScript
)

func newOf[T any, P interface {
	*T
	Mutation
}]() Mutation {
	return P(new(T))
}

// newMutation makes an empty mutation of each op, to decode into.
var newMutation = [...]func() Mutation{
	opCreate:         newOf[Create],
	opAdd:            newOf[Add],
	opDeleteItems:    newOf[DeleteItems],
	opCompact:        newOf[Compact],
	opDelete:         newOf[Delete],
	opRename:         newOf[Rename],
	opCopy:           newOf[Copy],
	opFlush:          newOf[Flush],
	opExpire:         newOf[Expire],
	opPersist:        newOf[Persist],
	opBeginRebuild:   newOf[BeginRebuild],
	opTrimJournal:    newOf[TrimJournal],
	opEndRebuild:     newOf[EndRebuild],
	opInstall:        newOf[Install],
	opTrust:          newOf[Trust],
	opDistrust:       newOf[Distrust],
	opDistrustAll:    newOf[DistrustAll],
	opConfigureGuard: newOf[ConfigureGuard],
	opLoadHeader:     newOf[LoadHeader],
	opLoadChunk:      newOf[LoadChunk],
	opClaimRebuild:   newOf[ClaimRebuild],
	opBeginSuccessor: newOf[BeginSuccessor],
	opFillSuccessor:  newOf[FillSuccessor],
	opCarryJournal:   newOf[CarryJournal],
	opDeclare:        newOf[Declare],
	opUndeclare:      newOf[Undeclare],
	opRequestRebuild: newOf[RequestRebuild],
	opInvalidate:     newOf[Invalidate],
	opHeartbeat:      newOf[Heartbeat],
	opFoldRebuild:    newOf[FoldRebuild],
	opTakeOver:       newOf[TakeOver],
	opChangeSlots:    newOf[ChangeSlots],
	opLoadWhole:      newOf[LoadWhole],
	opScript:         newOf[Script],
}

// Entry is a batch of mutations that is atomic to readers and across a crash.
type Entry struct {
	// Time, in Unix milliseconds, and MemoryLimit are set by Commit.
	Time        int64
	MemoryLimit int64
	// Steady is the time for filters with windows, or 0. Commit or a group's leader sets it. See steady.go.
	Steady int64
	// If a watched key has changed, no mutation applies.
	Watches   []Watch
	Mutations []Mutation
	// Rules asks for the behaviour that a level gave to older mutations. Stored
	// entries must replay as they first applied, so Apply follows a changed rule
	// only for an entry whose Rules are at least the level of that change. A planner
	// sets it, up to [Keyspace.Level], where the change matters. Zero is the first release's.
	Rules Level
	// Routing is nil unless the entry is a client's in a cluster.
	Routing *Routing
	// Client waits for the entry, unless it is the server's own. It is not stored.
	Client Client
}

// A Client sends a write again if the reply is late, so a group does not keep it waiting.
type Client interface {
	// HungUp reports whether the client has closed its connection. It must not wait.
	HungUp() bool
}

// Watch is a key that must not have changed after the entry at Index.
type Watch struct {
	Key   Key
	Index uint64
}

// Append appends the entry's stored form to dst.
func (e *Entry) Append(dst []byte) []byte { return codec.Append(dst, e.code) }

// DecodeEntry reads an entry, whose items point into data.
func DecodeEntry(data []byte) (*Entry, error) {
	e := new(Entry)
	return e, codec.Decode(data, e.code)
}

// Essential reports whether the entry only frees space or makes answers more
// careful, and so should be stored even when the disk is nearly full.
func (e *Entry) Essential() bool {
	return !slices.ContainsFunc(e.Mutations, func(m Mutation) bool {
		return !slices.Contains([]op{
			opDelete, opFlush, opEndRebuild, opDistrust, opDistrustAll, opDeclare, opUndeclare, opInvalidate, opHeartbeat, opChangeSlots,
		}, m.op())
	})
}

func (e *Entry) code(c *codec.Codec) {
	codec.Int(c, &e.Time)
	codec.Int(c, &e.MemoryLimit)
	codec.List(c, &e.Watches, func(w *Watch) {
		w.Key.code(c)
		codec.Int(c, &w.Index)
	})
	codec.List(c, &e.Mutations, func(m *Mutation) { codeMutation(c, m) })
	if c.Section("rules", e.Rules > ReleasedLevel) {
		codec.Int(c, &e.Rules)
		if e.Rules > NewestLevel {
			c.FailUnknown("level", uint64(e.Rules))
		}
	}
	if c.Section("steady", e.Steady != 0) {
		codec.Int(c, &e.Steady)
	}
	if c.Section("routing", e.Routing != nil) {
		codec.Optional(c, &e.Routing, func(r *Routing, c *codec.Codec) { codec.Int(c, &r.Move) })
	}
}

func codeMutation(c *codec.Codec, m *Mutation) {
	var number op
	if !c.Decoding() {
		number = (*m).op()
	}
	codec.Int(c, &number)
	if int(number) >= len(newMutation) {
		c.FailUnknown("mutation", uint64(number))
		return
	}
	if c.Decoding() {
		*m = newMutation[number]()
	}
	(*m).code(c)
}

func (k *Key) code(c *codec.Codec) {
	codeDatabase(c, &k.DB)
	c.String(&k.Name)
}

func codeDatabase(c *codec.Codec, db *uint8) {
	codec.Int(c, db)
	if *db >= Databases {
		c.Fail(codec.ErrMalformed)
	}
}
