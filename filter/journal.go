package filter

import (
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

// A journal is a list of items' hashes, which grows at its end and is trimmed
// at its start. Positions count from the first hash ever appended.
//
//	   trimmed   |   slabs[0]   |   slabs[1]   |
//	0 .......... start ................ end
type journal struct {
	start, end uint64 // start is at a slab's edge
	slabs      []*slab.Slab
}

func (j *journal) code(c *codec.Codec) {
	codec.Int(c, &j.start)
	codec.Int(c, &j.end)
	if j.end < j.start || j.start%hashesPerSlab != 0 {
		c.Fail(codec.ErrMalformed)
	}
}

func (j *journal) size() int64 { return int64(len(j.slabs)) * journalSlabSize }

// reserve makes room for more hashes, or changes nothing.
func (j *journal) reserve(pool *slab.Pool, more uint64) error {
	held, needed := len(j.slabs), int((j.end+more-j.start+hashesPerSlab-1)/hashesPerSlab)
	for len(j.slabs) < needed {
		s, err := pool.New(journalSlabSize)
		if err != nil {
			releaseAll(j.slabs[held:])
			j.slabs = j.slabs[:held]
			return err
		}
		j.slabs = append(j.slabs, s)
		pool.Step()
	}
	return nil
}

func (j *journal) locate(position uint64) (s *slab.Slab, offset uint64) {
	return j.slabs[(position-j.start)/hashesPerSlab], position % hashesPerSlab * murmur.Size
}

// append adds the hashes of all the items, or of none.
func (j *journal) append(pool *slab.Pool, items [][]byte) error {
	if err := j.reserve(pool, uint64(len(items))); err != nil {
		return err
	}
	for _, item := range items {
		s, offset := j.locate(j.end)
		s.Touch(offset)
		murmur.Put(s.Bytes[offset:], murmur.Sum(item))
		j.end++
		if j.end%hashesPerSlab == 0 {
			pool.Step()
		}
	}
	return nil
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

// trim frees the slabs that lie wholly before a position.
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
