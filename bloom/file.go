package bloom

import (
	"io"

	"github.com/weir/weir/internal/filterfile"
	"github.com/weir/weir/internal/slab"
)

// WriteTo saves the filter in a versioned, checksummed form that [Read] loads on
// any processor. It only reads the filter, so lookups may go on beside it.
func (f *Filter) WriteTo(w io.Writer) (int64, error) {
	if f.window() != nil {
		return 0, ErrWindow
	}
	return filterfile.Write(w, filterfile.Bloom, f.AppendState(nil), f.slabs())
}

// Read loads a filter that [Filter.WriteTo] saved, and reads nothing past its end.
// It refuses input that is damaged or cut short, and takes memory only in
// proportion to the bytes that arrive. If r is empty, the error is [io.EOF].
//
// It also loads the files of "weir export", but for those that give [ErrFolded].
func Read(r io.Reader) (*Filter, error) {
	f := new(Filter)
	if err := filterfile.Read(r, filterfile.Bloom, f.read); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *Filter) read(record []byte, data io.Reader) error {
	s, err := decodeState(record)
	if err != nil {
		return err
	}
	return f.load(&s, data)
}

// FromRedisBloom loads a dump from BF.SCANDUMP. Header is its first chunk, and
// data is the others in order. The filter hashes, adds and answers as RedisBloom's
// did. A header that is refused gives [ErrBadHeader] or [ErrOldLayout].
func FromRedisBloom(header []byte, data io.Reader) (*Filter, error) {
	s, err := decodeImported(header)
	if err != nil {
		return nil, err
	}
	f := new(Filter)
	if err := f.load(s, data); err != nil {
		return nil, err
	}
	return f, nil
}

// load builds the filter on the Go heap, and reads its bits from data.
func (f *Filter) load(s *state, data io.Reader) error {
	if s.window != nil {
		return ErrWindow
	}
	size, err := totalSize(s.shapes)
	if err != nil {
		return err
	}
	return filterfile.ReadData(data, size, func() ([]*slab.Slab, error) {
		if err := f.build(nil, s.config, s.origin, s.shapes...); err != nil {
			return nil, err
		}
		return f.slabs(), nil
	})
}
