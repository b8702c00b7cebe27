// Package pile gathers values in blocks, for lists that reach millions while lookups go on.
//
// A slice that grows so long is copied several times over. Worse, a goroutine that allocates
// megabytes during a collection must first do that share of the collector's work, without a pause.
package pile

import (
	"iter"
	"sort"
)

const blockLength = 1024

// Pile is a list that grows by small allocations. Its zero value is empty.
type Pile[T any] struct {
	blocks [][]T // all full but the last
	length int
}

// Len is the number of values.
func (p Pile[T]) Len() int { return p.length }

func (p Pile[T]) at(i int) *T { return &p.blocks[i/blockLength][i%blockLength] }

// All yields the values.
func (p Pile[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range p.length {
			if !yield(*p.at(i)) {
				return
			}
		}
	}
}

// Add appends a value.
func (p *Pile[T]) Add(value T) {
	if p.length%blockLength == 0 {
		// Most piles stay short, so the first block grows as a slice does.
		p.blocks = append(p.blocks, make([]T, 0, min(p.length, blockLength)))
	}
	last := &p.blocks[len(p.blocks)-1]
	*last = append(*last, value)
	p.length++
}

// Join takes the values of other, which must not be used again. It appends the shorter pile to the longer.
func (p *Pile[T]) Join(other Pile[T]) {
	if other.length > p.length {
		*p, other = other, *p
	}
	for value := range other.All() {
		p.Add(value)
	}
}

// SortFunc sorts the values in place, as slices.SortFunc would.
func (p Pile[T]) SortFunc(compare func(a, b T) int) { sort.Sort(&sorter[T]{p, compare}) }

type sorter[T any] struct {
	Pile[T]
	compare func(a, b T) int
}

func (s *sorter[T]) Less(i, j int) bool { return s.compare(*s.at(i), *s.at(j)) < 0 }
func (s *sorter[T]) Swap(i, j int)      { *s.at(i), *s.at(j) = *s.at(j), *s.at(i) }
