package lease

import (
	"slices"
	"time"

	"github.com/weir/weir/filter"
)

// Verdict is what a caller should do about an item.
type Verdict uint8

// The verdicts.
const (
	Absent Verdict = iota // answer "not found"
	Load                  // query the database, and then call Done
	Wait                  // another token is loading it
	Busy                  // there is no room for another load
)

func (v Verdict) String() string { return [...]string{"absent", "load", "wait", "busy"}[v] }

// Caller is a token, and the key that it asks of.
type Caller struct {
	DB         uint8
	Key, Token []byte
	// Config is called only if it is needed.
	Config func(filter.Key) filter.GuardConfig
	// IgnoreMarks makes Check drop a mark and lease its item. It is for a caller that may not have heard of every add.
	IgnoreMarks bool
	// Folds means that an add of an item may create its row in any spelling. It may turn true only with a Replaced.
	Folds bool
}

// Check sets a verdict for each item. Passed says which of them a trusted
// filter holds, and is nil without one. No add may apply between that lookup and this call.
func (t *Table) Check(c Caller, items [][]byte, passed []bool, verdicts []Verdict) {
	clear(verdicts)
	trusted, first := passed != nil, 0
	if trusted {
		first = slices.Index(passed, true)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var g *guard
	rejected := len(items)
	if first < 0 { // the usual case under attack, so it reads no clock
		g = t.open(c.DB, c.Key)
	} else {
		now := t.expire()
		claim := t.newClaim(&c, now)
		g, claim.passed = claim.guard, trusted
		for i := first; i < len(items); i++ {
			if !trusted || passed[i] {
				verdicts[i] = t.judge(&claim, items[i])
				g.counts.Verdicts[verdicts[i]]++
				rejected--
			}
		}
		t.schedule(now)
	}
	g.counts.reject(rejected)
	t.settle(g)
	if rejected == 0 {
		return
	}
	if every := c.Config(g.key).Audit; g.sampler.due(every, rejected) {
		t.audit(&c, every, items, passed, verdicts)
	}
}

// claim is what a Check would lease items on.
type claim struct {
	guard       *guard
	token       []byte
	holder      *holder // nil until the token has a lease
	deadline    time.Duration
	maxLoads    int
	passed      bool
	audit       bool
	ignoreMarks bool
}

// newClaim opens the caller's guard.
func (t *Table) newClaim(c *Caller, now time.Duration) claim {
	g := t.open(c.DB, c.Key)
	g.folds = c.Folds
	config := c.Config(g.key)
	return claim{
		guard: g, token: c.Token, holder: t.holders[name{g, string(c.Token)}],
		deadline: now + config.Lease, maxLoads: config.MaxLoads, ignoreMarks: c.IgnoreMarks,
	}
}

func (t *Table) judge(c *claim, item []byte) Verdict {
	switch e := t.entries[name{c.guard, string(item)}]; {
	case e == nil:
		return t.grant(c, item)
	case e.holder == nil && c.ignoreMarks:
		t.unmark(e)
		return t.grant(c, item)
	case e.holder == nil:
		if c.passed {
			c.guard.counts.falsePositives++
		}
		return Absent
	case e.holder == c.holder:
		// A retry needs a whole lease to load in. It stays void, in case an earlier load reports.
		e.deadline = c.deadline
		t.expiring.rerank(e)
		return Load
	default:
		return Wait
	}
}

// Done ends the caller's leases on items, and counts them. If the items were
// missing, each lease that is not void leaves a mark.
func (t *Table) Done(c Caller, items [][]byte, missing bool) (held int) {
	return t.end(c, items, func(_ int, e *entry, now time.Duration) {
		if !missing {
			return
		}
		ttl := c.Config(e.guard.key).MissingTTL
		if e.passed {
			e.guard.counts.falsePositives++
		}
		if e.audit {
			recent, hash := t.acquittalOf(e.name)
			*recent = acquittal{hash, now + ttl}
		} else if ttl > 0 {
			t.mark(e.name, now+ttl)
		}
	})
}

// end releases the caller's leases on items, and counts them. It calls learn with each that is not void.
func (t *Table) end(c Caller, items [][]byte, learn func(position int, e *entry, now time.Duration)) (held int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.expire()
	g := t.find(c.DB, c.Key)
	h := t.holders[name{g, string(c.Token)}]
	if h == nil {
		return 0
	}
	for i, item := range items {
		e := t.entries[name{g, string(item)}]
		if e == nil || e.holder != h {
			continue
		}
		held++
		t.release(e)
		if !e.void {
			learn(i, e, now)
		}
	}
	t.settle(g)
	t.evictMarks()
	t.schedule(now)
	return held
}

// Endings returns a channel for each open lease on items, which closes when that lease ends.
func (t *Table) Endings(db uint8, key []byte, items [][]byte) (endings []<-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire()
	g := t.find(db, key)
	for _, item := range items {
		if e := t.entries[name{g, string(item)}]; e != nil && e.holder != nil {
			if e.ended == nil {
				e.ended = make(chan struct{})
			}
			endings = append(endings, e.ended)
		}
	}
	return endings
}
