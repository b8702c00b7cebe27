package lease

import (
	"hash/maphash"

	"github.com/weir/weir/internal/fold"
)

// On a key that folds, an add of "user7" may create the row that a query for "User7" would
// find. So each entry is also listed with those that fold alike, and an add reaches them all.
//
// A mark still answers only for its own spelling, as the fold joins more than any database does.

// likenessSize is what an entry costs more on such a key.
const likenessSize = 144

// likeness names the entries of one key that fold alike. Equal hashes can only cost a mark.
type likeness struct {
	guard *guard
	hash  uint64
}

// alikeLink is an entry's place among them.
type alikeLink struct {
	likeness
	link link[entry]
}

func (t *Table) foldedHash(item []byte) uint64 {
	var room [128]byte
	return maphash.Bytes(t.seed, fold.Append(room[:0], item))
}

// likenessCost is what a new entry of the key costs beside its own record.
func (g *guard) likenessCost() int {
	if g.folds {
		return likenessSize
	}
	return 0
}

func (e *entry) likenessCost() int {
	if e.alike != nil {
		return likenessSize
	}
	return 0
}

func (t *Table) listAlike(e *entry) {
	e.alike = &alikeLink{likeness: likeness{e.guard, t.foldedHash([]byte(e.text))}}
	others := t.alike[e.alike.likeness]
	if others == nil {
		others = new(list[entry])
		t.alike[e.alike.likeness] = others
	}
	others.push(&e.alike.link, e)
}

// unlistAlike does nothing to an entry that is not listed.
func (t *Table) unlistAlike(e *entry) {
	if e.alike == nil || e.alike.link.owner == nil {
		return
	}
	others := t.alike[e.alike.likeness]
	others.remove(&e.alike.link)
	if others.len == 0 {
		delete(t.alike, e.alike.likeness)
	}
}

// offerAlike clears the marks and voids the leases that fold as item does.
func (t *Table) offerAlike(g *guard, item []byte) {
	others := t.alike[likeness{g, t.foldedHash(item)}]
	for others != nil && others.len > 0 {
		e := others.first()
		t.unlistAlike(e) // a void lease has nothing more to lose
		t.offer(e)
	}
}
