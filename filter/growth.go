package filter

import (
	"sync/atomic"

	"github.com/weir/weir/cuckoo"
)

// A filter with an expansion of 1 starts to double its layers once it has a few
// dozen, or adds would get slower without end. In the first release it never did,
// so an Add follows that rule only if its entry's Rules are at least doublingLevel.
//
// Asking for those rules keeps older builds from reading the entry, so Commit asks
// only where they could matter, and only once every member of the group has them.
const doublingLevel = SecondLevel

// equalGrowth says for each kind whether the keyspace has held a filter with an
// expansion of 1. It is read without the lock, as it only steers planning: every
// member applies an entry alike, whichever rules it asks for.
type equalGrowth [len(kinds)]atomic.Bool

func (g *equalGrowth) note(f *Filter) {
	if f.Settings().Expansion == 1 {
		g[f.kind].Store(true)
	}
}

func (g *equalGrowth) takeFrom(other *equalGrowth) {
	for kind := range g {
		g[kind].Store(other[kind].Load())
	}
}

// mayDouble reports whether any of the mutations could add to such a filter, and take it that far.
func (g *equalGrowth) mayDouble(mutations []Mutation) bool {
	created := false
	for _, m := range mutations {
		switch m := m.(type) {
		case *Create:
			created = created || m.Settings.Expansion == 1
		case *Add:
			created = created || m.Settings.Expansion == 1
			stopsShort := m.Settings.Kind == Cuckoo && m.MaxTables > 0 && m.MaxTables <= cuckoo.MaxEqualTables
			if !stopsShort && (created || g[m.Settings.Kind].Load()) {
				return true
			}
		}
	}
	return false
}
