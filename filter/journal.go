package filter

import (
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

const hashesPerSlab = slab.PageSize / murmur.Size

// A journal lists the hash of every item added since a rebuild began, or ever
// to an unbuilt filter. It is part of the stored state, so that Install finds
// the same adds in recovery as it did live.
type journal struct {
	rebuild    uint64 // the entry that began the running rebuild, or 0
	refused    bool   // an add was refused, so the next filter may lack an id
	start, end uint64 // positions held; start is at a slab's edge
	slabs      []*slab.Slab
	claim      *claim // if the running rebuild is a group's
}

func (j *journal) code(c *codec.Codec) {
	codec.Int(c, &j.rebuild)
	claimed := j.claim != nil
	if c.Flags(&j.refused, &claimed); claimed {
		if c.Decoding() {
			j.claim = new(claim)
		}
		j.claim.code(c)
	}
	codec.Int(c, &j.start)
	if codec.Int(c, &j.end); j.end < j.start || j.start%hashesPerSlab != 0 {
		c.Fail(codec.ErrMalformed)
	}
}

func (j *journal) size() int64 {
	if j == nil {
		return 0
	}
	size := int64(len(j.slabs)) * slab.PageSize
	if f := j.successor(); f != nil {
		size += f.body.Size()
	}
	return size
}

// parts are the journal's own slabs, and then its successor's.
func (j *journal) parts() []*slab.Slab {
	if f := j.successor(); f != nil {
		return slices.Concat(j.slabs, f.body.Slabs())
	}
	return j.slabs
}

// allocate gives a decoded journal its slabs, zeroed.
func (j *journal) allocate(pool *slab.Pool, kind Kind) error {
	if err := j.reserve(pool, 0); err != nil || j.claim == nil || len(j.claim.successorState) == 0 {
		return err
	}
	body, err := kind.restore(pool, j.claim.successorState)
	if j.claim.successorState = nil; err == nil {
		j.claim.successor = &Filter{body: body, kind: kind}
	}
	return err
}

func (j *journal) slabsFor(more uint64) int {
	return int((j.end + more - j.start + hashesPerSlab - 1) / hashesPerSlab)
}

// reserve makes room for more hashes, or changes nothing.
func (j *journal) reserve(pool *slab.Pool, more uint64) error {
	for held := len(j.slabs); len(j.slabs) < j.slabsFor(more); {
		s, err := pool.New(slab.PageSize)
		if err != nil {
			releaseAll(j.slabs[held:])
			j.slabs = j.slabs[:held]
			return err
		}
		j.slabs = append(j.slabs, s)
	}
	return nil
}

func (j *journal) locate(position uint64) (s *slab.Slab, offset uint64) {
	return j.slabs[(position-j.start)/hashesPerSlab], position % hashesPerSlab * murmur.Size
}

func (j *journal) append(item []byte) {
	s, offset := j.locate(j.end)
	s.Touch(offset)
	murmur.Sum(item).Put(s.Bytes[offset:])
	j.end++
}

// read fills hashes from a position on, and returns the part that it filled.
func (j *journal) read(hashes []murmur.Hash, from uint64) []murmur.Hash {
	hashes = hashes[:min(uint64(len(hashes)), j.end-from)]
	for i := range hashes {
		s, offset := j.locate(from + uint64(i))
		hashes[i] = murmur.Get(s.Bytes[offset:])
	}
	return hashes
}

func (j *journal) trim(before uint64) {
	whole := (before - j.start) / hashesPerSlab
	releaseAll(j.slabs[:whole])
	j.slabs, j.start = j.slabs[whole:], j.start+whole*hashesPerSlab
}

func releaseAll(slabs []*slab.Slab) {
	for _, s := range slabs {
		s.Release()
	}
}

// record journals items if f keeps a journal. Short of memory it gives up the
// rebuild, unless the journal is all that f has.
func (tx *Tx) record(f *Filter, items [][]byte) error {
	j := f.readRare().journal
	if j == nil {
		return nil
	}
	if err := j.reserve(&tx.ks.pool, uint64(len(items))); err != nil {
		if f.state == Unbuilt {
			return err
		}
		f.endRebuild()
		return nil
	}
	for _, item := range items {
		j.append(item)
	}
	return nil
}

// carry adds the journal's items between two positions to f.
func (tx *Tx) carry(j *journal, from, end uint64, f *Filter) (err error) {
	var added [len(tx.hashes)]bool
	for ; from < end && err == nil; from += uint64(len(added)) {
		hashes := j.read(tx.hashes[:min(end-from, uint64(len(added)))], from)
		_, err = f.body.AddHashes(hashes, added[:len(hashes)])
	}
	return err
}

func (f *Filter) dropJournal() {
	if j := f.readRare().journal; j != nil {
		releaseAll(j.slabs)
		j.dropClaim()
		f.rare.journal = nil
	}
}
