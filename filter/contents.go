package filter

import "slices"

// contents are what the log decides: the same entries give the same contents
// anywhere. Each part stands alone, and the methods here keep them in step.
type contents struct {
	header    header
	catalog   catalog
	deadlines deadlines
	turns     turns
	claims    claimedKeys
	memory    memoryAccount
	changes   changeSet

	equalGrowth equalGrowth
}

// put gives f a name, and destroys the filter that had it.
func (c *contents) put(key Key, f *Filter) {
	replaced := c.catalog.put(key, f)
	if replaced != nil {
		c.memory.overhead -= replaced.keyCharge()
		c.deadlines.remove(replaced)
		c.turns.remove(replaced)
		c.destroy(replaced)
	}
	c.noteNamed(f)
}

func (c *contents) noteNamed(f *Filter) {
	c.memory.overhead += f.keyCharge()
	c.deadlines.add(f)
	c.turns.update(f)
	c.equalGrowth.note(f)
}

// unname takes f out of its database but leaves it whole, to be put elsewhere or destroyed.
func (c *contents) unname(f *Filter) {
	c.catalog.remove(f)
	c.noteUnnamed(f)
}

func (c *contents) noteUnnamed(f *Filter) {
	c.memory.overhead -= f.keyCharge()
	c.deadlines.remove(f)
	c.turns.remove(f)
	*c.header.removal(f.Key()) = c.header.index
}

// destroy frees a filter that has no name, in memory now and on disk at the next snapshot.
func (c *contents) destroy(f *Filter) {
	f.free()
	c.changes.remove(f)
}

// destroyAll destroys the filters of the databases from first to last.
func (c *contents) destroyAll(first, last uint8) {
	c.destroyEmptied(c.catalog.empty(first, last), func() {})
}

// destroyEmptied destroys the filters that catalog.empty returned, and calls done after each.
func (c *contents) destroyEmptied(databases [][]*Filter, done func()) {
	for _, filters := range databases {
		for _, f := range slices.Backward(filters) {
			f.next = nil // a changeSet may list f for a while, and must not keep its whole chain
			c.noteUnnamed(f)
			c.destroy(f)
			done()
		}
	}
}

// reset frees everything, and leaves nothing for a snapshot to delete.
func (c *contents) reset() {
	c.destroyAll(0, Databases-1)
	c.memory.pool.TakeReleased()
	c.header, c.memory.overhead, c.changes = header{}, 0, changeSet{}
}

// takeFrom follows reset, and moves in other's contents, which must all be stored.
func (c *contents) takeFrom(other *contents) {
	c.header, c.catalog, c.claims = other.header, other.catalog, other.claims
	c.deadlines.takeFrom(&other.deadlines)
	c.turns.takeFrom(&other.turns)
	c.equalGrowth.takeFrom(&other.equalGrowth)
	c.memory.pool.Merge(&other.memory.pool)
	c.memory.overhead = other.memory.overhead
	// The slabs still point to other's pool, and so would keep all its filters from the collector.
	other.catalog = catalog{}
}
