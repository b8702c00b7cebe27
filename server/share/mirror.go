package share

import (
	"slices"
	"sync"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/sharing"
	"github.com/weir/weir/internal/slab"
)

// A mirror keeps one key's header true. It implements [filter.Mirror].
type mirror struct {
	key    filter.Key
	index  int // of the header
	header *sharing.Header
	gate   func(filter.Key) clock.Time

	// The keyspace's writers' lock guards these.
	layout  layout
	writing bool // the header's Writes is odd

	mu      sync.Mutex // keeps an older answer of the gate from overwriting a newer one
	retired bool
}

// A layout is all that a client's way of reading a key depends on. A slab never changes its geometry.
type layout struct {
	form               string
	folds, hasUnfolded bool
	slabs              []*slab.Slab
}

func (l layout) equal(other layout) bool {
	return l.form == other.form && l.folds == other.folds && l.hasUnfolded == other.hasUnfolded && slices.Equal(l.slabs, other.slabs)
}

func layoutOf(v filter.View, f *filter.Filter) layout {
	switch {
	case v.Blank():
		return layout{form: sharing.Opaque}
	case f == nil:
		return layout{form: sharing.Missing}
	case f.State() == filter.Unbuilt:
		return layout{form: sharing.Unbuilt}
	}
	l := layout{form: f.Kind().String(), slabs: f.Slabs()}
	l.folds, l.hasUnfolded = f.Folds()
	if f.State() != filter.Ready || len(l.slabs) >= sharing.MaxFiles || l.form != sharing.Bloom && l.form != sharing.Cuckoo {
		return layout{form: sharing.Opaque}
	}
	return l
}

// Changing warns readers, unless bits will only be set.
func (m *mirror) Changing(onlyAdds bool) {
	if !m.writing && (!onlyAdds || m.layout.form != sharing.Bloom) {
		m.writing = true
		m.header.Writes.Add(1)
		sharing.Fence()
	}
}

// Changed publishes what has become of the key.
func (m *mirror) Changed(v filter.View) {
	f := v.At(m.key)
	if now := layoutOf(v, f); !now.equal(m.layout) {
		m.layout = now
		m.header.Generation.Add(1)
	}
	if m.header.Trusted.Load() != f.Trusted() { // a needless store would take the line from every reader
		m.header.Trusted.Store(f.Trusted())
	}
	if m.writing {
		m.shorten() // the key may have begun to follow a table
		m.writing = false
		m.header.Writes.Add(1)
	}
}

// describe is called between entries, under the writers' lock.
func (m *mirror) describe(v filter.View) (sharing.Description, []*slab.Slab) {
	m.Changed(v)
	l := m.layout
	d := sharing.Description{Header: m.index, Generation: m.header.Generation.Load(), Form: l.form, Folds: l.folds, HasUnfolded: l.hasUnfolded}
	if len(l.slabs) > 0 {
		d.State = v.At(m.key).AppendState(nil)
	}
	return d, l.slabs
}

// renew copies the gate's time to the header, for one term at most.
func (m *mirror) renew() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.retired {
		end := clock.Now().Add(term)
		m.publish(end)
		m.header.ServedUntil.Store(int64(end))
	}
}

// shorten brings the header's time forward, if the gate's is earlier.
func (m *mirror) shorten() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.publish(clock.Time(m.header.CurrentUntil.Load()))
}

// publish sets the header's time to the gate's, or to latest if that is earlier.
func (m *mirror) publish(latest clock.Time) {
	until := m.gate(m.key)
	m.header.Alone.Store(until == clock.Forever)
	m.header.CurrentUntil.Store(int64(min(until, latest)))
}

// retire ends every client's use of the header, which may then serve another key.
func (m *mirror) retire() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.retired = true
	m.header.Generation.Add(1)
	m.header.CurrentUntil.Store(0)
	m.header.ServedUntil.Store(0)
}
