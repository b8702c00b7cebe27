package filter

import (
	"reflect"
	"unsafe"

	"github.com/weir/weir/internal/prefetch"
)

// MaxProbes is the most that one Prefetch takes.
const MaxProbes = 64

// Probe is an item about to be looked up in, or added to, the filter of that name.
type Probe struct{ Name, Item []byte }

// Prefetch starts loading what the probes will read. Each follows six pointers
// from a name to a filter's bits, so it takes one step for all of them at a time.
func (v View) Prefetch(db uint8, probes []Probe) {
	x := &v.ks.catalog.databases[db].byName
	if len(x.chains) == 0 {
		return
	}
	var links [MaxProbes]**Filter
	for i, p := range probes {
		links[i] = x.chain(borrow(p.Name))
		prefetch.At(unsafe.Pointer(links[i]))
	}
	var filters [MaxProbes]*Filter
	if outgrowsCache := len(x.chains) > 1000; outgrowsCache {
		followTogether(filters[:], links[:], probes)
		prefetchHeaders(filters[:len(probes)])
	} else {
		for i, p := range probes {
			filters[i] = *follow(links[i], borrow(p.Name))
		}
	}
	for i, p := range probes {
		if f := filters[i]; f != nil {
			f.body.Prefetch(p.Item)
		}
	}
}

// followTogether sets filters[i] to the one that probes[i] names, in the chain at links[i].
func followTogether(filters []*Filter, links []**Filter, probes []Probe) {
	var room [MaxProbes]uint8
	pending := room[:0]
	visit := func(i uint8, f *Filter) {
		filters[i] = f
		if f != nil {
			prefetch.Object(f)
			pending = append(pending, i)
		}
	}
	for i := range probes {
		visit(uint8(i), *links[i])
	}
	for len(pending) > 0 {
		level := pending
		for _, i := range level {
			prefetch.At(filters[i].nameData)
		}
		pending = pending[:0]
		for _, i := range level {
			if f := filters[i]; f.name() != borrow(probes[i].Name) {
				visit(i, f.next)
			} else {
				prefetch.At(reflect.ValueOf(f.body).UnsafePointer())
			}
		}
	}
}

func prefetchHeaders(filters []*Filter) {
	for _, f := range filters {
		if f.Is(Bloom) {
			f.Bloom().PrefetchHeader()
		}
	}
}
