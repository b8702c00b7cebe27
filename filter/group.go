package filter

import (
	"errors"
	"fmt"
)

// What a group answers when it cannot be reached.
var (
	// ErrCutOff means that a write was not applied, or that a read could be stale.
	ErrCutOff = errors.New("this node is cut off from its group's majority, or is still catching up")
	// ErrUnconfirmed means that nobody here knows whether a write was applied.
	ErrUnconfirmed = errors.New("the group did not confirm the write in time, so it may or may not have been applied")
)

// Unreachable reports whether err is one of those two.
func Unreachable(err error) bool { return errors.Is(err, ErrCutOff) || errors.Is(err, ErrUnconfirmed) }

// MemberName is how people see a member's id.
func MemberName(id uint64) string { return fmt.Sprintf("%016x", id) }

// GroupAppender appends to a group's log.
type GroupAppender interface {
	Appender
	// Level is the highest that every member can apply. It must not wait, or take the keyspace's lock.
	Level() Level
}

// Share makes the keyspace one of a group's, which all apply the entries that
// any of them appends. Call it before the first Commit of a client.
func (ks *Keyspace) Share(member uint64, group GroupAppender) {
	ks.lock.Lock()
	defer ks.lock.Unlock()
	ks.committer.member, ks.committer.appender = member, group
}

// Member is this node's id in its group, or 0 on a lone server.
func (ks *Keyspace) Member() uint64 { return ks.committer.member }

// Blank reports whether the keyspace is waiting for its contents, so that a missing key means nothing.
func (v View) Blank() bool { return v.ks.blank || v.ks.Withheld() }

// Withhold makes the keyspace count as blank, whatever it holds, until it is called with false.
func (ks *Keyspace) Withhold(withheld bool) {
	ks.withheld.Store(withheld)
	ks.Rearrange(ks.mirrors.refresh)
}

// Withheld takes no lock.
func (ks *Keyspace) Withheld() bool { return ks.withheld.Load() }

// Empty reports whether there is no filter and no guard's configuration.
func (ks *Keyspace) Empty() (empty bool) {
	ks.Read(func(View) { empty = ks.memory.overhead == 0 })
	return empty
}

// Clear frees every filter and forgets what is stored, which is about to be replaced.
func (ks *Keyspace) Clear() {
	ks.lock.Lock()
	defer ks.lock.Unlock()
	ks.reset()
	ks.blank = true
	ks.publishSlots()
	ks.mirrors.refresh(ks.view())
}

// Refill follows Clear. Readers go on while load restores the contents into another keyspace.
func (ks *Keyspace) Refill(load func(*Keyspace) error) error {
	loaded := New(nil, 0, ks.committer.clock)
	if err := load(loaded); err != nil {
		loaded.Close()
		return err
	}
	ks.lock.Lock()
	defer ks.lock.Unlock()
	ks.takeFrom(&loaded.contents)
	ks.lastID.Store(loaded.lastID.Load())
	ks.blank = false
	ks.publishSlots()
	ks.publishFollowing()
	ks.steady.note(ks.header.steady)
	ks.mirrors.refresh(ks.view())
	ks.listener.Flushed(0, Databases-1, ks.header.index)
	return nil
}
