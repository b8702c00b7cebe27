package filter

import (
	"errors"
	"maps"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/codec"
)

// A followed key is a declared one whose items come from a table's change stream. One
// member, its follower, reads the stream and logs the adds. Every member learns of
// the key from the log, with or without a file, and asks the follower before it says "absent".

// ErrFollowed refuses a rebuild from another source, which could lack rows that the stream has already brought.
var ErrFollowed = errors.New("the key follows a table, and is rebuilt only from that: use BF.REBUILD key RUN")

// Follow is the part of a Declaration that makes a key a followed one. It is zero for any other.
type Follow struct {
	// Database is the same for all the keys that share a stream.
	Database string
	// MaxLag is how old a fence may be for "absent" to rest on it, or 0 if each lookup needs its own.
	MaxLag time.Duration
}

func (f *Follow) code(c *codec.Codec) {
	if c.Section("follow", f.Database != "") {
		c.String(&f.Database)
		codec.Int(c, &f.MaxLag)
	}
}

// IsFollowed reports whether a declaration is of a followed key.
func (d Declaration) IsFollowed() bool { return d.Follow.Database != "" }

// Followed describes a followed key.
type Followed struct {
	Follow
	// Source is as in its Declaration.
	Source string
	// Follower is the member that reads the stream. It is 0 on a lone server, and until a member takes over.
	Follower uint64
}

// Following lists the followed keys. It never changes: a change makes a new one.
type Following struct{ keys map[Key]Followed }

// Keys must not be modified. The receiver may be nil.
func (f *Following) Keys() map[Key]Followed {
	if f == nil {
		return nil
	}
	return f.keys
}

// followingCell publishes the followed keys to readers that hold no lock.
type followingCell struct {
	current atomic.Pointer[Following] // nil if there are none
	changed chan struct{}
}

// Following returns the followed keys, or nil if there are none. It takes no lock, and agrees with a view that is open.
func (ks *Keyspace) Following() *Following { return ks.following.current.Load() }

// FollowingChanged gets a token after each change to Following. It has one receiver.
func (ks *Keyspace) FollowingChanged() <-chan struct{} { return ks.following.changed }

// publishFollowing comes after each change to the declarations.
func (ks *Keyspace) publishFollowing() {
	keys := map[Key]Followed{}
	for key, d := range ks.header.declared {
		if d.IsFollowed() {
			keys[key] = Followed{Follow: d.Follow, Source: d.Source, Follower: d.follower}
		}
	}
	switch {
	case maps.Equal(keys, ks.Following().Keys()):
		return
	case len(keys) == 0:
		ks.following.current.Store(nil)
	default:
		ks.following.current.Store(&Following{keys})
	}
	select {
	case ks.following.changed <- struct{}{}:
	default:
	}
}

// TakeOver makes a member the follower of a key that it declares, unless another has got in first.
// The filter is unbuilt until the new follower has loaded it, as the rows in between reach no stream.
type TakeOver struct {
	Key      Key
	From, To uint64
}

func (*TakeOver) op() op { return opTakeOver }

func (*TakeOver) level() Level { return SecondLevel }

func (m *TakeOver) code(c *codec.Codec) {
	m.Key.code(c)
	codec.Int(c, &m.From)
	codec.Int(c, &m.To)
}

// The result's N is 1 if the member took over.
func (m *TakeOver) apply(tx *Tx) Result {
	d := tx.Declared(m.Key)
	own, declares := d.By(m.To)
	if !declares || !d.IsFollowed() || own.Source != d.Source || d.follower != m.From {
		return Result{}
	}
	d.follower = m.To
	tx.invalidateFollowed(m.Key)
	tx.ks.publishFollowing()
	return Result{N: 1}
}

// invalidateFollowed leaves alone a filter of the other kind, which no stream has fed.
func (tx *Tx) invalidateFollowed(key Key) {
	if d, f := tx.Declared(key), tx.At(key); d.IsFollowed() && f.Is(d.Settings.Kind) {
		tx.invalidate(f, true)
	}
}

// reviewFollower comes after a change to a key's declarations. It frees the key of a follower that does not declare it as it now is.
func (tx *Tx) reviewFollower(key Key) {
	if d := tx.Declared(key); d != nil && (!d.IsFollowed() || d.members[d.follower].Source != d.Source) {
		d.follower = 0
	}
	tx.ks.publishFollowing()
}

// dropStreamedAdds empties the journal of an unbuilt followed filter as its rebuild begins, since the scan will find
// those rows. A bulk load can fill the memory with them, which would otherwise leave no room for any rebuild.
func (tx *Tx) dropStreamedAdds(f *Filter) {
	if d := tx.Declared(f.Key()); d == nil || !d.IsFollowed() || f.state != Unbuilt {
		return
	}
	fresh := &rebuildState{lostAdds: true, folding: Folding{on: f.rebuild().folding.on}}
	f.dropRebuild()
	f.extras.rebuild = fresh
}
