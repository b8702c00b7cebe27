// Package pile gathers values in blocks, for lists that reach millions while readers wait.
//
// A slice that grows so long is copied several times over. Worse, a goroutine that allocates
// megabytes during a collection must first do that share of the collector's work.
package pile

import "slices"

const blockLength = 1024

// Pile is a list that grows by small allocations. Its zero value is empty.
type Pile[T any] struct{ blocks [][]T }

// Add appends a value.
func (p *Pile[T]) Add(value T) {
	if len(p.blocks) == 0 {
		p.blocks = [][]T{nil} // Most piles stay short, so the first block grows as a slice does.
	} else if len(p.blocks[len(p.blocks)-1]) >= blockLength {
		p.blocks = append(p.blocks, make([]T, 0, blockLength))
	}
	last := &p.blocks[len(p.blocks)-1]
	*last = append(*last, value)
}

// Join appends the values of other, which must not be used again.
func (p *Pile[T]) Join(other Pile[T]) { p.blocks = append(p.blocks, other.blocks...) }

// Slice returns a copy of the values, in order.
func (p Pile[T]) Slice() []T { return slices.Concat(p.blocks...) }
