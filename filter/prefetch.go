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
	x := &v.ks.databases[db].byName
	if len(x.chains) == 0 {
		return
	}
	var links [MaxProbes]**Filter
	for i, p := range probes {
		links[i] = x.chain(borrow(p.Name))
		prefetch.At(unsafe.Pointer(links[i]))
	}
	if outgrowsCache := len(x.chains) > 1000; outgrowsCache {
		prefetchChains(links[:len(probes)])
	}
	var filters [MaxProbes]*Filter
	for i, p := range probes {
		filters[i] = *follow(links[i], borrow(p.Name))
	}
	for i, p := range probes {
		if f := filters[i]; f != nil {
			f.body.Prefetch(p.Item)
		}
	}
}

func prefetchChains(links []**Filter) {
	var room [MaxProbes]*Filter
	filters := room[:0]
	keep := func(f *Filter) {
		if f != nil {
			prefetch.At(unsafe.Pointer(f))
			prefetch.At(unsafe.Pointer(&f.rejected))
			filters = append(filters, f)
		}
	}
	for _, link := range links {
		keep(*link)
	}
	for len(filters) > 0 {
		level := filters
		filters = filters[:0]
		for _, f := range level {
			prefetch.At(f.nameData)
			body := reflect.ValueOf(f.body).UnsafePointer()
			prefetch.At(body)
			prefetch.At(unsafe.Add(body, 63))
			keep(f.next)
		}
	}
}
