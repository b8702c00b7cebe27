package lease

import (
	"github.com/weir/weir/filter"
)

// offerSlots is how many indexes a followed key keeps. Items share them, which can only cost a mark.
const offerSlots = 1 << 15

// followed is the state of a key whose rows come from a database's change stream.
// A stream can deliver a row before a query can see it, and delivers it only once:
//
//	stream: Offered
//	reader:          Check -> Load, finds no row ................ Done(missing)
//	table:                                        row is visible
//
// Nothing would clear that mark. So a lease is void from its grant unless every
// row that was offered under its item is known to be visible.
type followed struct {
	// offered holds, by the hash of an item's fold, the index of the last entry that offered it in any spelling.
	offered [offerSlots]uint64
	// floor is the last index at which any item may have been offered.
	floor uint64
	// visible is an index up to which every offered row can be seen by a query.
	visible uint64
	refresh func()
}

// Follow says that a key's rows come from a change stream, and that any item may have been offered up
// to index. No entry may apply between reading that index and this call. The key's marks are dropped
// and its leases voided.
//
// Refresh is called whenever a lease is void for want of a later [Table.SetVisible]. It runs
// under the table's lock and the keyspace's, so it must not block or call either.
func (t *Table) Follow(key filter.Key, index uint64, refresh func()) {
	t.mu.Lock()
	t.followed[key] = &followed{floor: index, refresh: refresh}
	t.noteUse()
	t.mu.Unlock()
	t.Replaced(key, index)
}

// Unfollow undoes Follow.
func (t *Table) Unfollow(key filter.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.followed, key)
	t.noteUse()
}

// SetVisible says that every row offered to a followed key up to index is visible to queries, or never will be.
func (t *Table) SetVisible(key filter.Key, index uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if f := t.followed[key]; f != nil {
		f.visible = max(f.visible, index)
	}
}

func (t *Table) lastOffer(f *followed, item []byte) *uint64 {
	return &f.offered[t.foldedHash(item)%offerSlots]
}

func (t *Table) noteOffers(key filter.Key, items [][]byte, index uint64) {
	if f := t.followed[key]; f != nil {
		for _, item := range items {
			last := t.lastOffer(f, item)
			*last = max(*last, index)
		}
	}
}

// raiseFloor notes that any item may have been offered at index. It does nothing to a nil f.
func (f *followed) raiseFloor(index uint64) {
	if f != nil {
		f.floor = max(f.floor, index)
	}
}

// mayBeInvisible reports whether a query that begins now could miss a row that
// was offered already. If so, it asks for a fresher word of what is visible.
func (t *Table) mayBeInvisible(key filter.Key, item []byte) bool {
	f := t.followed[key]
	if f == nil || max(f.floor, *t.lastOffer(f, item)) <= f.visible {
		return false
	}
	f.refresh()
	return true
}
