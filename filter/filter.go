package filter

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

// State says how far a filter's answers can be believed.
type State uint8

// The states.
const (
	// Ready filters hold every item that was added.
	Ready State = iota
	// Unbuilt filters await a rebuild to make them complete, and answer "maybe" until then.
	Unbuilt
	// Loading filters lack chunks of a dump, and answer with an error.
	Loading
)

func (s State) String() string { return [...]string{"ready", "unbuilt", "loading"}[s] }

// body is what Bloom and cuckoo filters have in common.
type body interface {
	ContainsAll(items [][]byte, found []bool)
	Prefetch(item []byte)
	HashAll(hashes []murmur.Hash, items [][]byte)
	AddHashes(hashes []murmur.Hash, added []bool) (int, error)
	Count() uint64
	Capacity() uint64
	Size() int64
	EstimatedErrorRate() float64
	Imported() bool
	RedisBloomHeader() []byte
	AppendState([]byte) []byte
	Restore(pool *slab.Pool, state []byte) error
	Import(pool *slab.Pool, header []byte) error
	Slabs() []*slab.Slab
	Release()
}

// Filter is a Bloom or cuckoo filter with its name and all else that is known of it.
// A server may hold millions, so its fields are packed into 96 bytes.
type Filter struct {
	body  body
	kind  Kind
	state State

	trusted  bool // known to hold every id that exists
	addedTo  bool // has taken adds since its last rebuild began
	unsaved  bool // listed in the changeSet
	db       uint8
	nameSize uint16 // see longName
	nameData unsafe.Pointer
	deadline int64  // Unix milliseconds, or 0
	version  uint64 // the entry that last wrote to it
	id       uint64 // what its record is stored under, or 0
	extras   *extras
	next     *Filter // in its chain of the index

	slot, deadlineSlot int32 // its places in its database and in the deadlines
	lookups, rejected  atomic.Uint64
}

// extras are the fields that most filters go without, kept apart so that a Filter stays small.
type extras struct {
	rebuild *rebuildState // while a rebuild runs, or the filter is unbuilt
	load    *load         // while the filter is loading
	rebuilt *Rebuilt      // if a rebuild made the filter
	// lastClaimed is when a member of a group last began to rebuild it. It is not stored.
	lastClaimed int64
	folding     Folding
	// turnSlot is one more than its place among the turns, or 0. It is not stored.
	turnSlot int32
}

func (f *Filter) ensureExtras() *extras {
	if f.extras == nil {
		f.extras = new(extras)
	}
	return f.extras
}

// rebuild returns the rebuild state of f, or nil if it has none or is nil itself.
func (f *Filter) rebuild() *rebuildState {
	if f == nil || f.extras == nil {
		return nil
	}
	return f.extras.rebuild
}

// Lookup sets found[i] to whether items[i] may have been added.
func (f *Filter) Lookup(items [][]byte, found []bool) error {
	switch f.state {
	case Loading:
		return ErrLoading
	case Unbuilt:
		for i := range found {
			found[i] = true
		}
	case Ready:
		if f.folds() {
			f.lookUpFolded(items, found)
		} else {
			f.body.ContainsAll(items, found)
		}
	}
	return nil
}

// Copies is at least the number of copies of item in a cuckoo filter.
func (f *Filter) Copies(item []byte) (uint64, error) {
	switch f.state {
	case Loading:
		return 0, ErrLoading
	case Unbuilt:
		return max(1, f.copies(item)), nil
	default:
		return f.copies(item), nil
	}
}

// CountLookups adds a batch to the filter's statistics.
func (f *Filter) CountLookups(items, rejected int) {
	f.lookups.Add(uint64(items))
	if rejected > 0 {
		f.rejected.Add(uint64(rejected))
	}
}

// Lookups counts the items looked up since the filter was loaded or rebuilt, and those found absent.
func (f *Filter) Lookups() (items, rejected uint64) { return f.lookups.Load(), f.rejected.Load() }

// Is reports whether f, which may be nil, is a filter of that kind.
func (f *Filter) Is(kind Kind) bool { return f != nil && f.kind == kind }

// Check returns ErrNotFound or ErrWrongKind unless f is a filter of that kind.
func (f *Filter) Check(kind Kind) error {
	switch {
	case f == nil:
		return ErrNotFound
	case f.kind != kind:
		return ErrWrongKind
	}
	return nil
}

// Bloom returns a Bloom filter's bits, for reading.
func (f *Filter) Bloom() *bloom.Hosted { return f.body.(*bloom.Hosted) }

// Cuckoo returns a cuckoo filter's tables, for reading.
func (f *Filter) Cuckoo() *cuckoo.Hosted { return f.body.(*cuckoo.Hosted) }

// Kind is Bloom or Cuckoo.
func (f *Filter) Kind() Kind { return f.kind }

// State says whether the filter is ready.
func (f *Filter) State() State { return f.state }

// Deadline is when the filter expires, in Unix milliseconds, or 0 for never.
func (f *Filter) Deadline() int64 { return f.deadline }

// Count is the number of items stored.
func (f *Filter) Count() uint64 { return f.body.Count() }

// Capacity is the number of items that fit before the filter next grows.
func (f *Filter) Capacity() uint64 { return f.body.Capacity() }

// EstimatedErrorRate is the share of absent items that now read as present.
func (f *Filter) EstimatedErrorRate() float64 { return f.body.EstimatedErrorRate() }

// Imported reports whether the filter keeps RedisBloom's layout.
func (f *Filter) Imported() bool { return f.body.Imported() }

// Memory is the bytes that the filter counts against the limit.
func (f *Filter) Memory() int64 {
	size := f.body.Size() + f.keyCharge()
	if r := f.rebuild(); r != nil {
		size += r.size()
	}
	return size
}

// slabs are the body's, and then its rebuild's, in the order in which they are stored.
func (f *Filter) slabs() []*slab.Slab {
	if r := f.rebuild(); r != nil {
		return slices.Concat(f.body.Slabs(), r.slabs())
	}
	return f.body.Slabs()
}

func (f *Filter) free() {
	f.dropRebuild()
	f.body.Release()
	f.body = nil
}

func (f *Filter) freed() bool { return f.body == nil }
