package filter

import (
	"bytes"
	"slices"
	"sync"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/filterfile"
	"github.com/weir/weir/internal/fold"
)

// Folding says whether a filter holds its items' keys, as package fold makes them, in place of the items.
type Folding struct {
	on bool
	// hasUnfolded means that it also holds items as they were spelt. They were added before a
	// rebuild turned folding on, and only their hashes were kept. Lookups try both forms.
	hasUnfolded bool
	// hasShared means that an add stored no copy, because it found one. That may be another row's that folds alike.
	hasShared bool
}

// Code codes it as a section with that tag, which takes no bytes unless it is on.
func (f *Folding) Code(c *codec.Codec, tag string) {
	if c.Section(tag, f.on) {
		c.Flags(&f.on, &f.hasUnfolded, &f.hasShared)
	}
}

// InFile is the form that an exported filter's file has.
func (f Folding) InFile() filterfile.Folding {
	return filterfile.Folding{On: f.on, HasUnfolded: f.hasUnfolded, HasShared: f.hasShared}
}

// FoldingInFile is the reverse of [Folding.InFile].
func FoldingInFile(f filterfile.Folding) Folding { return Folding{f.On, f.HasUnfolded, f.HasShared} }

func (f Folding) level() Level {
	if f.on {
		return SecondLevel
	}
	return ReleasedLevel
}

// Folding is what a dump must carry beside the filter's bytes.
func (f *Filter) Folding() Folding {
	if f.extras == nil {
		return Folding{}
	}
	return f.extras.folding
}

func (f *Filter) setFolding(folding Folding) {
	if folding.on {
		f.ensureExtras().folding = folding
	}
}

func (f *Filter) folds() bool { return f.extras != nil && f.extras.folding.on }

// WillFold reports whether f, which may be nil, folds or has a rebuild that turns folding on.
func (f *Filter) WillFold() bool {
	r := f.rebuild()
	return f != nil && f.folds() || r != nil && r.folding.on
}

// batches lend memory for keys to lookups and writes.
var batches = sync.Pool{New: func() any { return new(fold.Batch) }}

func borrowBatch() *fold.Batch { return batches.Get().(*fold.Batch) }

// foldChunk is how many keys a lookup makes at a time.
const foldChunk = 512

func (f *Filter) lookUpFolded(items [][]byte, found []bool) {
	batch := borrowBatch()
	defer batches.Put(batch)
	for chunk := range slices.Chunk(items, foldChunk) {
		keys := batch.Keys(chunk)
		f.body.ContainsAll(keys, found[:len(chunk)])
		for _, i := range batch.MatchingAnything() {
			found[i] = true
		}
		for i, item := range chunk {
			if f.extras.folding.hasUnfolded && !found[i] && !bytes.Equal(item, keys[i]) {
				f.body.ContainsAll(chunk[i:i+1], found[i:i+1])
			}
		}
		found = found[len(chunk):]
	}
}

// copies counts an item in a cuckoo filter's tables.
func (f *Filter) copies(item []byte) uint64 {
	if !f.folds() {
		return f.Cuckoo().Copies(item)
	}
	key := fold.Append(nil, item)
	copies := f.Cuckoo().Copies(key)
	if f.extras.folding.hasUnfolded && !bytes.Equal(item, key) {
		copies += f.Cuckoo().Copies(item)
	}
	if fold.MatchesAnything(item) {
		return max(1, copies)
	}
	return copies
}

// foldedAdds returns what f's body and its journal take in place of items, if f will fold.
func (f *Filter) foldedAdds(batch *fold.Batch, items [][]byte) (forBody, forJournal [][]byte) {
	keys := batch.Keys(items)
	if f.folds() {
		return keys, keys
	}
	return items, keys
}

// mustKeepCopies reports whether some row may have no copy of its own under its key, so
// that a delete could take another row's. Deletes then remove nothing until the next rebuild.
func (f *Filter) mustKeepCopies() bool { return f.Folding().hasUnfolded || f.Folding().hasShared }

// FoldRebuild makes a running rebuild's new filter fold. The journal takes keys from then on.
type FoldRebuild struct{ Rebuild Rebuild }

func (*FoldRebuild) op() op { return opFoldRebuild }

func (*FoldRebuild) level() Level { return SecondLevel }

func (m *FoldRebuild) code(c *codec.Codec) { m.Rebuild.code(c) }

func (m *FoldRebuild) apply(tx *Tx) Result {
	f, err := tx.Rebuilding(m.Rebuild)
	if err == nil {
		tx.foldRebuild(f)
	}
	return Result{Err: err}
}

func (tx *Tx) foldRebuild(f *Filter) {
	if f.WillFold() {
		return
	}
	r := f.rebuild()
	r.folding = Folding{on: true, hasUnfolded: r.journal.end > 0}
	tx.ks.changes.add(f)
	tx.ks.listener.Replaced(f.Key(), tx.Index()) // the guard's marks so far ignore adds in other spellings
}

// successorFolding is that of the filter that f's rebuild installs.
func (f *Filter) successorFolding() Folding {
	return Folding{on: f.WillFold(), hasUnfolded: f.rebuild().folding.hasUnfolded}
}
