package cuckoo

import (
	"io"

	"github.com/weir/weir/internal/filterfile"
	"github.com/weir/weir/internal/slab"
)

// WriteTo saves the filter in a versioned, checksummed form that [Read] loads on
// any processor. It only reads the filter, so lookups may go on beside it.
func (f *Filter) WriteTo(w io.Writer) (int64, error) {
	return filterfile.Write(w, filterfile.Cuckoo, f.AppendState(nil), f.slabs())
}

// Read loads a filter that [Filter.WriteTo] saved, and reads nothing past its end.
// It refuses input that is damaged or cut short, and takes memory only in
// proportion to the bytes that arrive. If r is empty, the error is [io.EOF].
//
// It also loads the files of "weir export", but for those that give [ErrFolded].
func Read(r io.Reader) (*Filter, error) {
	f := new(Filter)
	if err := filterfile.Read(r, filterfile.Cuckoo, f.read); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Filter) read(record []byte, data io.Reader) error {
	b, err := decodeState(record)
	if err != nil {
		return err
	}
	f.doubling = true
	return f.load(b, data)
}

// FromRedisBloom loads a dump from CF.SCANDUMP. Header is its first chunk, and
// data is the others in order. The filter hashes, adds, grows and compacts as
// RedisBloom's did, and so has 8-bit fingerprints and no counters.
func FromRedisBloom(header []byte, data io.Reader) (*Filter, error) {
	b, err := decodeImported(header)
	if err != nil {
		return nil, err
	}
	f := new(Filter)
	if err := f.load(b, data); err != nil {
		return nil, err
	}
	return f, nil
}

// load builds the filter on the Go heap, and reads its tables from data.
func (f *Filter) load(b blueprint, data io.Reader) error {
	size, _, err := b.sizes()
	if err != nil {
		return err
	}
	return filterfile.ReadData(data, uint64(size), func() ([]*slab.Slab, error) {
		err := f.build(nil, b)
		return f.slabs(), err
	})
}
