package lease

// Counts are what a key has answered.
type Counts struct {
	// Verdicts is indexed by [Verdict].
	Verdicts [Busy + 1]uint64
	// Missed counts the rows that loads found although the filter lacked them.
	Missed uint64
	// Checks of items that do not exist, by what the present filter made of them while trusted.
	rejected, falsePositives uint64
}

func (c *Counts) reject(items int) {
	c.Verdicts[Absent] += uint64(items)
	c.rejected += uint64(items)
}

// FalsePositiveRate is the share of checks for items that turned out not to
// exist which the trusted filter let through. It is 0 before there are any.
func (c Counts) FalsePositiveRate() float64 {
	return float64(c.falsePositives) / float64(max(1, c.falsePositives+c.rejected))
}

// Stats describe a key.
type Stats struct {
	Counts
	Marks, Leases int
	// Loads is the number of tokens that hold the leases.
	Loads int
}

// Stats describes a key, which may never have been checked.
func (t *Table) Stats(db uint8, key []byte) Stats {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire()
	g := t.find(db, key)
	if g == nil {
		return Stats{}
	}
	return Stats{Counts: g.counts, Marks: g.marks.len, Leases: g.leases.len, Loads: g.loads}
}
