package slab

import (
	"errors"

	"github.com/weir/weir/internal/pile"
)

// MaxSize is the most bytes in one slab.
const MaxSize = 1 << 40

// ErrNoMemory means that an allocation would pass the pool's limit.
var ErrNoMemory = errors.New("not enough memory")

// Pool hands out slabs under a memory limit. Its verdicts depend only on the
// calls made to it, never on the machine, so a replay gets the same ones.
//
// A nil Pool has no limit, and its slabs belong to the garbage collector.
type Pool struct {
	// Limit is the most bytes that may be in use. Lowering it frees nothing.
	Limit int64
	// Gradual suits new slabs that are written here and there, after Touch, while others wait. Clearing a huge
	// page takes up to milliseconds, and each of the first writes would clear one. These get them one by one, as they fill.
	Gradual bool
	// OnStep, if set, is called by Step. It may let others read the pool's other filters before it returns.
	OnStep func()
	// Supply, if set, gives each new slab its bytes. Such a slab is only to be read, and never released.
	Supply func(size int) []byte

	used     int64
	mapped   int64
	dirty    int64
	undoSize int64
	undo     map[pageRef]*undoLog
	released Released
	merged   *Pool
}

// Extent names the stored pages of a slab.
type Extent struct {
	ID   uint64
	Size int
}

// Released lists stored slabs that have been released.
type Released struct {
	Extents pile.Pile[Extent]
	Size    int64 // of them all
}

// Join adds the slabs of other, which must not be used again.
func (r *Released) Join(other Released) {
	r.Extents.Join(other.Extents)
	r.Size += other.Size
}

// New returns size zeroed bytes.
func (p *Pool) New(size uint64) (*Slab, error) {
	if size > MaxSize {
		return nil, ErrNoMemory
	}
	if err := p.Charge(int64(size)); err != nil {
		return nil, err
	}
	root := p.root()
	if root != nil && root.Supply != nil {
		return &Slab{Bytes: root.Supply(int(size)), pool: p}, nil
	}
	s := newSlab(p, int(size), root != nil && root.Gradual)
	if root != nil && root.used/headroomInterval != (root.used-int64(size))/headroomInterval {
		mustHaveHeadroom()
	}
	return s, nil
}

// NewUnlimited is New for a few bytes that take the place of others, and so must not be refused.
func (p *Pool) NewUnlimited(size uint64) *Slab {
	if root := p.root(); root != nil {
		root.used += int64(size)
	}
	return newSlab(p, int(size), false)
}

// Charge counts memory held outside slabs. A negative size gives it back.
func (p *Pool) Charge(size int64) error {
	p = p.root()
	if p == nil {
		return nil
	}
	if !p.Fits(size) {
		return ErrNoMemory
	}
	p.used += size
	return nil
}

// Fits reports whether size more bytes would stay within the limit.
func (p *Pool) Fits(size int64) bool {
	p = p.root()
	return p == nil || size <= 0 || size <= p.Limit-p.used
}

// Step is called by long work on the pool's slabs, every few dozen microseconds of it.
func (p *Pool) Step() {
	if root := p.root(); root != nil && root.OnStep != nil {
		root.OnStep()
	}
}

// Used is the bytes in use.
func (p *Pool) Used() int64 { return p.used }

// Mapped is those of the bytes in use that are outside the Go heap.
func (p *Pool) Mapped() int64 { return p.mapped }

// Dirty is the bytes in pages that changed since they were last frozen.
func (p *Pool) Dirty() int64 { return p.dirty }

// UndoSize is the bytes of old lines kept for images that are still being read.
func (p *Pool) UndoSize() int64 { return p.undoSize }

// TakeReleased returns the stored slabs that were released since the last call.
func (p *Pool) TakeReleased() Released {
	released := p.released
	p.released = Released{}
	return released
}

// Merge takes over other's slabs, whatever the limit, and serves its later
// calls. Other must have no frozen slab.
func (p *Pool) Merge(other *Pool) {
	p.used += other.used
	p.mapped += other.mapped
	p.dirty += other.dirty
	p.released.Join(other.released)
	*other = Pool{merged: p}
}

func (p *Pool) root() *Pool {
	if p != nil && p.merged != nil {
		return p.merged
	}
	return p
}
