package filter

import (
	"slices"

	"github.com/weir/weir/internal/pile"
	"github.com/weir/weir/internal/slab"
)

// A changeSet is what the next snapshot must write and delete, beside the dirty
// pages, which the slabs track themselves. Its zero value is empty.
type changeSet struct {
	filters  []*Filter         // whose records changed; some may have been freed since
	alive    int64             // how many of those have not
	removed  pile.Pile[uint64] // the ids of stored records to delete
	released slab.Released
}

// add notes that a filter's record has changed.
func (c *changeSet) add(f *Filter) {
	if !f.unsaved && !f.freed() {
		f.unsaved = true
		c.filters = append(c.filters, f)
		c.alive++
	}
}

// remove notes that a filter has been freed. It stays listed until take, as finding it would be slow.
func (c *changeSet) remove(f *Filter) {
	if f.unsaved {
		c.alive--
	}
	if f.id != 0 {
		c.removed.Add(f.id)
	}
}

// take empties the set, and returns what it held, without the freed filters.
func (c *changeSet) take() changeSet {
	taken := *c
	*c = changeSet{}
	taken.filters = slices.DeleteFunc(taken.filters, (*Filter).freed)
	for _, f := range taken.filters {
		f.unsaved = false
	}
	return taken
}

// putBack returns what a failed snapshot had taken. It leaves out the size of the released slabs,
// which would otherwise call for another snapshot at once.
func (c *changeSet) putBack(taken changeSet) {
	c.removed.Join(taken.removed)
	c.released.Extents.Join(taken.released.Extents)
	for _, f := range taken.filters {
		c.add(f)
	}
}
