package filter

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/weir/weir/internal/prefetch"
)

// index finds filters by name, in a third of the memory that a map would take.
// It is Litwin's linear hashing, with a chain for each filter: adding one splits
// a chain and removing one merges two, so nobody waits for a rehash.
type index struct {
	chains []*Filter // linked by Filter.next
	seed   maphash.Seed
}

// find returns the filter with that name, or nil.
func (x *index) find(name string) *Filter {
	if len(x.chains) == 0 {
		return nil
	}
	return *follow(x.chain(name), name)
}

func (x *index) chain(name string) **Filter {
	count := uint64(len(x.chains))
	mask := uint64(1)<<bits.Len64(count-1) - 1
	chain := maphash.String(x.seed, name) & mask
	if chain >= count {
		chain &= mask >> 1 // not split yet
	}
	return &x.chains[chain]
}

// follow returns the link that leads to a name, or else the nil that ends the chain.
func follow(link **Filter, name string) **Filter {
	for *link != nil && (*link).name() != name {
		link = &(*link).next
	}
	return link
}

// add takes a filter whose name is free.
func (x *index) add(f *Filter) {
	last := uint(len(x.chains))
	x.chains = append(x.chains, nil)
	if last == 0 {
		x.seed = maphash.MakeSeed()
	} else {
		splitAt := last - 1<<(bits.Len(last)-1)
		split := x.chains[splitAt]
		x.chains[splitAt] = nil
		x.link(split)
		x.prefetchSplits(splitAt)
	}
	x.link(f)
}

// prefetchSplits starts loading the filters, and then the names, that the next splits will hash.
func (x *index) prefetchSplits(latest uint) {
	if next := x.chains[latest:]; len(next) > 2 {
		for f := next[1]; f != nil; f = f.next {
			prefetch.At(f.nameData)
		}
		if next[2] != nil {
			prefetch.Object(next[2])
		}
	}
}

// build replaces the index with one of those filters, several times as fast as
// adding each. It returns those that are hidden by a later one with the same name.
func (x *index) build(filters []*Filter) (hidden []*Filter) {
	x.chains, x.seed = make([]*Filter, len(filters)), maphash.MakeSeed()
	for _, f := range filters {
		f.next = nil
		x.link(f)
	}
	for _, f := range filters {
		if twin := *follow(&f.next, f.name()); twin != nil {
			hidden = append(hidden, twin)
		}
	}
	return hidden
}

func (x *index) remove(f *Filter) {
	link := x.chain(f.name())
	for *link != f {
		link = &(*link).next
	}
	*link, f.next = f.next, nil
	x.link(pop(&x.chains))
}

// link puts each filter of a loose chain at the head of its own.
func (x *index) link(f *Filter) {
	for f != nil {
		rest, head := f.next, x.chain(f.name())
		*head, f.next = f, *head
		f = rest
	}
}

// pop takes a list's last element, and gives back room that it no longer needs.
func pop(list *[]*Filter) *Filter {
	top := len(*list) - 1
	last := (*list)[top]
	*list = slices.Delete(*list, top, top+1)
	const quickToCopy = 1 << 16 // Readers wait for the copy, so a longer list first shrinks further.
	if top < cap(*list)/4 && top < quickToCopy || top < cap(*list)/16 {
		*list = slices.Clone(*list)
	}
	return last
}
