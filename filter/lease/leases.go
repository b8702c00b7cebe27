package lease

import (
	"hash/maphash"

	"github.com/weir/weir/internal/fold"
)

// holder is a token that has leases on a key.
type holder struct {
	name
	leases int
	// epoch is the guard's when the token's first lease was granted.
	epoch uint64
	// late means that one of its leases expired, and that load may yet report.
	late bool
}

// holderCost includes the key's own record, which cannot be forgotten while it has leases.
func holderCost(g *guard, tokenSize int) int { return g.size() + holderSize + tokenSize }

func (t *Table) grant(c *claim, item []byte) Verdict {
	g, cost := c.guard, leaseSize+textSize(item)+c.guard.likenessCost()
	if c.holder == nil {
		cost += holderCost(g, textSize(c.token))
	}
	// A key stops at what it leaves free, so however it is flooded the others find room.
	if c.holder == nil && g.loads >= c.maxLoads || g.leaseBytes+cost > t.limits.Leases-t.used.Leases-cost {
		return Busy
	}
	if c.holder == nil {
		c.holder = t.newHolder(name{g, string(c.token)})
	}
	c.holder.leases++
	t.chargeLeases(g, cost)
	// No add could be matched to the mark of an item that matches anything.
	void := c.holder.late && c.holder.epoch != g.epoch || t.mayBeInvisible(g.key, item) || g.folds && fold.MatchesAnything(item)
	t.insert(&entry{
		name: name{g, string(item)}, deadline: c.deadline, holder: c.holder,
		void: void, passed: c.passed, audit: c.audit,
	}, &g.leases)
	return Load
}

func (t *Table) newHolder(token name) *holder {
	h := &holder{name: token, epoch: token.guard.epoch}
	if l, hash := t.lapseOf(token); l.hash == hash {
		h.epoch, h.late = l.epoch, true
	}
	t.holders[token] = h
	token.guard.loads++
	return h
}

func (t *Table) release(e *entry) {
	g, h := e.guard, e.holder
	t.remove(e, &g.leases)
	t.chargeLeases(g, -leaseSize-textSize(e.text)-e.likenessCost())
	h.leases--
	if h.leases == 0 {
		delete(t.holders, h.name)
		t.chargeLeases(g, -holderCost(g, textSize(h.text)))
		g.loads--
	}
	if e.ended != nil {
		close(e.ended)
	}
}

func (t *Table) chargeLeases(g *guard, bytes int) {
	g.leaseBytes += bytes
	t.used.Leases += bytes
}

// A lapse remembers a token that let a lease expire, until another takes its
// place. It keeps a token that is wrongly used again from hiding a row:
//
//	reader: Check, finds no row, lease expires .......... Check again, Done(missing)
//	writer:                                    Offered
type lapse struct{ hash, epoch uint64 }

func (t *Table) lapseOf(token name) (*lapse, uint64) {
	hash := t.hash(token)
	return &t.lapses[hash%uint64(len(t.lapses))], hash
}

func (t *Table) hash(n name) uint64 {
	return maphash.Comparable(t.seed, n.guard.key) ^ maphash.String(t.seed, n.text)
}

func (t *Table) noteLapse(h *holder) {
	if !h.late {
		l, hash := t.lapseOf(h.name)
		*l, h.late = lapse{hash, h.epoch}, true
	}
}
