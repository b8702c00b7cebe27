package lease

import "time"

// A key's audits average one in each auditGap at most, and up to auditBurst of them may come at once.
const (
	auditGap   = 250 * time.Millisecond
	auditBurst = 4
)

// An audit is a lease on an item that a trusted filter lacks, granted to learn whether the
// filter is right. Other callers go on hearing "absent" for that item, as their Check
// looks at no entry. An audit leaves no mark, and one that finds no room is skipped.

// sampler picks the rejections of one key that are audited.
type sampler struct {
	seen int // rejections since the last pick
	// paidUntil is when the audits so far would have ended, had each taken an auditGap.
	paidUntil time.Duration
}

// due counts a Check's rejections, unless one of them is to be picked. Then it leaves the counting to pick.
func (s *sampler) due(every, rejected int) bool {
	if every == 0 {
		return false
	}
	if s.seen+rejected >= every {
		return true
	}
	s.seen += rejected
	return false
}

// pick counts one rejection, and reports whether it is to be audited.
func (s *sampler) pick(every int, now time.Duration) bool {
	s.seen++
	if s.seen < every {
		return false
	}
	s.seen = 0
	return s.paidUntil <= now+(auditBurst-1)*auditGap
}

// audit turns some of the verdicts on items that the filter rejected into Load.
func (t *Table) audit(c *Caller, every int, items [][]byte, passed []bool, verdicts []Verdict) {
	now := t.expire()
	claim := t.newClaim(c, now)
	g := claim.guard
	claim.audit = true
	claim.maxLoads = (claim.maxLoads + 1) / 2 // the rest is kept for rows that are known to be wanted
	for i, item := range items {
		if passed[i] || !g.sampler.pick(every, now) || t.entries[name{g, string(item)}] != nil {
			continue
		}
		if recent, hash := t.acquittalOf(name{g, string(item)}); recent.hash == hash && now < recent.until {
			continue
		}
		if t.grant(&claim, item) == Load {
			verdicts[i] = Load
			g.counts.Verdicts[Absent]--
			g.counts.Verdicts[Load]++
			g.sampler.paidUntil = max(g.sampler.paidUntil, now) + auditGap
		}
	}
	t.settle(g)
	t.schedule(now)
}

// An acquittal remembers an item that an audit did not find, until another takes its place.
// It keeps a flood of requests for one id from costing more queries than it would with a mark.
type acquittal struct {
	hash  uint64
	until time.Duration
}

func (t *Table) acquittalOf(item name) (*acquittal, uint64) {
	hash := t.hash(item)
	return &t.acquittals[hash%uint64(len(t.acquittals))], hash
}

// Suspect is a row that a load found although the filter lacks it.
type Suspect struct {
	// Item is the caller's own slice.
	Item []byte
	// Audited means that the filter was trusted, and had rejected the item.
	Audited bool
}

// Found does as Done for items that the database has. It also lists those for whose position lacks is
// true, but for any that the filter let through at the Check, or that may have been created since.
func (t *Table) Found(c Caller, items [][]byte, lacks func(position int) bool) (held int, suspects []Suspect) {
	held = t.end(c, items, func(i int, e *entry, _ time.Duration) {
		if !e.passed && lacks(i) {
			suspects = append(suspects, Suspect{items[i], e.audit})
		}
	})
	return held, suspects
}

// CountMissed adds to a key's count of rows that its filter lacked.
func (t *Table) CountMissed(db uint8, key []byte, rows int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	g := t.open(db, key)
	g.counts.Missed += uint64(rows)
	t.settle(g)
}
