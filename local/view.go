package local

import (
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/fold"
	"github.com/weir/weir/internal/sharing"
	"github.com/weir/weir/internal/slab"
)

// A view is one generation of a key, mapped into this process.
//
// Readers take no lock and count no references, so they share no cache line that changes. Instead, a view
// that is retired has zeros mapped over it, which vouch for nothing, and the garbage collector unmaps it later.
type view struct {
	header     *sharing.Header
	generation uint64
	clock      clock.Fast
	awake      *clock.Awake
	// margin is the most by which the server's clock can be ahead of this process's.
	margin time.Duration

	readable bool // false for a form that this build does not know
	// Both are nil if the key is missing or unbuilt.
	bloom                       *bloom.Hosted
	cuckoo                      *cuckoo.Hosted
	unbuilt, folds, hasUnfolded bool

	mappings   []sharing.Mapping // the headers' first
	connection io.Closer         // The server renews the header while this is open.
}

// newView maps the files that came with a description.
func newView(d sharing.Description, files []int) (*view, error) {
	if len(files) != 1+len(d.Offsets) {
		return nil, errors.New("descriptors were lost on the way; see ulimit -n")
	}
	v := &view{generation: d.Generation, awake: clock.NewAwake(), readable: true, folds: d.Folds, hasUnfolded: d.HasUnfolded}
	headers, err := v.mapFile(files[0], 0, sharing.HeadersSize)
	if err == nil {
		v.header = &sharing.Headers(headers)[d.Header]
		err = v.restore(d, files[1:])
	}
	runtime.AddCleanup(v, func(mappings []sharing.Mapping) {
		for _, m := range mappings {
			m.Unmap()
		}
	}, v.mappings)
	if err != nil {
		v.retire()
		return nil, err
	}
	return v, nil
}

var errMismatch = errors.New("the shared memory does not match its description")

// restore builds the filter over the files of its slabs.
func (v *view) restore(d sharing.Description, files []int) error {
	var failure error
	mapped := 0
	pool := &slab.Pool{Limit: 1 << 62, Supply: func(size int) (memory []byte) {
		if failure == nil && mapped == len(files) {
			failure = errMismatch
		}
		if failure == nil {
			memory, failure = v.mapFile(files[mapped], d.Offsets[mapped], size)
			mapped++
		}
		return memory
	}}
	var err error
	switch d.Form {
	case sharing.Bloom:
		v.bloom = new(bloom.Hosted)
		err = v.bloom.Restore(pool, d.State)
	case sharing.Cuckoo:
		v.cuckoo = new(cuckoo.Hosted)
		err = v.cuckoo.Restore(pool, d.State)
	case sharing.Unbuilt:
		v.unbuilt = true
	case sharing.Missing:
	default:
		v.readable = false
	}
	if err == nil && failure == nil && v.readable && mapped != len(files) {
		return errMismatch
	}
	return errors.Join(err, failure)
}

func (v *view) mapFile(file, offset, size int) ([]byte, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(file, &stat); err != nil || stat.Size < int64(offset+size) {
		return nil, errors.Join(errMismatch, err)
	}
	m, err := sharing.Map(file, int(stat.Size), unix.PROT_READ)
	if err != nil {
		return nil, err
	}
	v.mappings = append(v.mappings, m)
	return m.Bytes[offset : offset+size], nil
}

// retire gives back the memory. The header goes first, so that a reader that meets zeros in a slab does not believe them.
func (v *view) retire() {
	for _, m := range v.mappings {
		if err := m.Blank(); err != nil {
			break // the rest stays as it is until the view is collected
		}
	}
	if v.connection != nil {
		_ = v.connection.Close() // nothing is left to send
	}
	runtime.KeepAlive(v)
}

// A reading is what the header said before a probe.
type reading struct {
	currentUntil clock.Time
	writes       uint64
}

func (v *view) begin() reading {
	until := clock.Time(v.header.CurrentUntil.Load())
	return reading{until, v.header.Writes.Load()}
}

// sameGeneration ends every use of the memory, and so keeps it mapped until then.
func (v *view) sameGeneration() bool {
	same := v.header.Generation.Load() == v.generation
	runtime.KeepAlive(v)
	return same
}

// absentStands reports whether a probe since before has missed nothing.
func (v *view) absentStands(before reading) bool {
	sharing.Fence()
	undisturbed := before.writes%2 == 0 && v.header.Writes.Load() == before.writes
	alone, until := v.header.Alone.Load(), before.currentUntil.Add(-v.margin)
	switch {
	case !v.sameGeneration() || !undisturbed:
		return false
	case alone:
		return v.awake.Before(until)
	}
	return v.clock.Before(until)
}

// served reports whether the server is still keeping this view's header.
func (v *view) served() bool {
	until := clock.Time(v.header.ServedUntil.Load())
	return v.sameGeneration() && v.awake.Before(until)
}

// attempts is how often a probe is tried while writes disturb it. Most are over sooner than a round trip.
const attempts = 3

// awaitWrite reports whether a write has disturbed a probe since before, and has ended within a few microseconds.
func (v *view) awaitWrite(before reading) bool {
	const spins = 4096
	writes := v.header.Writes.Load()
	for i := 0; i < spins && writes%2 == 1; i++ {
		writes = v.header.Writes.Load()
	}
	return v.sameGeneration() && writes%2 == 0 && writes != before.writes
}

func (v *view) contains(item []byte) (found, stands bool) {
	for attempt := 0; attempt < attempts && v.readable; attempt++ {
		before := v.begin()
		if v.probe(item) {
			return true, v.sameGeneration()
		}
		if v.absentStands(before) {
			return false, true
		}
		if !v.awaitWrite(before) {
			break
		}
	}
	return false, false
}

func (v *view) containsAll(items [][]byte, found []bool) (stands bool) {
	for attempt := 0; attempt < attempts && v.readable; attempt++ {
		before := v.begin()
		if v.folds {
			v.probeFolded(items, found)
		} else {
			v.probeAll(items, found)
		}
		if !slices.Contains(found, false) {
			return v.sameGeneration()
		}
		if v.absentStands(before) {
			return true
		}
		if !v.awaitWrite(before) {
			break
		}
	}
	return false
}

func (v *view) probe(item []byte) bool {
	if !v.folds {
		return v.probePlain(item)
	}
	var found [1]bool
	v.probeFolded([][]byte{item}, found[:])
	return found[0]
}

func (v *view) probePlain(item []byte) bool {
	switch {
	case v.bloom != nil:
		return v.bloom.Contains(item)
	case v.cuckoo != nil:
		return v.cuckoo.Contains(item)
	}
	return v.unbuilt
}

func (v *view) probeAll(items [][]byte, found []bool) {
	switch {
	case v.bloom != nil:
		v.bloom.ContainsAll(items, found)
	case v.cuckoo != nil:
		v.cuckoo.ContainsAll(items, found)
	default:
		fill(found, v.unbuilt)
	}
}

// batches lend memory for folded keys.
var batches = sync.Pool{New: func() any { return new(fold.Batch) }}

// probeFolded answers as the server does for a filter that folds.
func (v *view) probeFolded(items [][]byte, found []bool) {
	batch := batches.Get().(*fold.Batch)
	defer batches.Put(batch)
	v.probeAll(batch.Keys(items), found)
	for i, item := range items {
		found[i] = found[i] || fold.MatchesAnything(item) || v.hasUnfolded && v.probePlain(item)
	}
}
