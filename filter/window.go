package filter

import (
	"errors"
	"time"
)

// ErrDeclareWindow means that a key cannot have both a source and a window.
var ErrDeclareWindow = errors.New("a declared key cannot hold a filter with a window, as that would forget its source's items")

// Other reasons for refusing what needs a filter that holds all of a source's items.
var (
	errRebuildWindow = errors.New("a filter with a window cannot be rebuilt, as a source does not say when its items were added")
	errTrustWindow   = errors.New("a filter with a window cannot be trusted, as it forgets ids that still exist")
)

const (
	// maxTurns is the most filters that one entry turns, so that it holds up other writes
	// for a millisecond or two. More are due after a long stop, and further entries turn them.
	maxTurns = 1024
	// stampGap is the longest that the log goes without a steady time, while a window holds items.
	// So a step of the wall clock is on record before a restart could take it for a long stop.
	stampGap = time.Minute
)

// Window is how long f, which may be nil, keeps an item after its last add, or 0 for ever.
func (f *Filter) Window() time.Duration {
	if !f.Is(Bloom) {
		return 0
	}
	return f.Bloom().Window()
}

// turnWindows starts every entry. It finds the entry's steady time, and drops the layers that are over by then.
// Their keys stay open to readers in a pause, as each turn is whole and takes away only what is due.
func (tx *Tx) turnWindows() {
	ks := tx.ks
	tx.steady = ks.header.steady.next(tx.entry)
	if tx.entry.Steady != 0 {
		ks.header.steady = tx.steady
		ks.steady.note(tx.steady)
	}
	for range maxTurns {
		next, exists := ks.turns.first()
		if !exists || next.at > tx.steady.now {
			return
		}
		ks.mirrors.beforeKey(next.Key(), false)
		next.Bloom().Turn(tx.steady.now)
		ks.turns.update(next.Filter)
		// Its version stays. Copying a filter or moving its slot starts over after a write, and could never end if this were one.
		ks.changes.add(next.Filter)
		ks.listener.Changed(next.Key())
		ks.worked(itemsPerKey)
	}
}

// DumpHeader is [Filter.DumpHeader] for a dump that leaves the keyspace. That of a window says how to turn its times into the wall clock's.
func (v View) DumpHeader(f *Filter) []byte {
	if f.Window() == 0 {
		return f.DumpHeader()
	}
	return f.Bloom().AppendDumpState(nil, v.ks.header.steady.skew)
}

// adoptWindow moves a filter from a dump to this keyspace's steady time, if it has a window.
func (tx *Tx) adoptWindow(f *Filter) {
	if f.Window() != 0 {
		f.Bloom().Rebase(tx.steady.now, tx.steady.skew)
	}
}

// untilTurn is the milliseconds before windows need an entry, if any holds items. The caller has a view open.
func (ks *Keyspace) untilTurn() (left int64, exists bool) {
	next, exists := ks.turns.first()
	if !exists {
		return 0, false
	}
	return max(0, min(next.at, ks.header.steady.now+stampGap.Milliseconds())-ks.steady.read()), true
}
