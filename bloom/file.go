package bloom

import (
	"io"

	"github.com/weir/weir/internal/filterfile"
	"github.com/weir/weir/internal/slab"
)

var magic = filterfile.Magic([]byte("weir.bf\n"))

// WriteTo saves the filter in a versioned, checksummed form that [Read] loads on
// any processor. It only reads the filter, so lookups may go on beside it.
func (f *Filter) WriteTo(w io.Writer) (int64, error) {
	if f.window() != nil {
		return 0, ErrWindow
	}
	return filterfile.Write(w, magic, f.AppendState(nil), f.slabs())
}

// Read loads a filter that [Filter.WriteTo] saved, and reads nothing past its end.
// It refuses input that is damaged or cut short, and takes memory only in
// proportion to the bytes that arrive. If r is empty, the error is [io.EOF].
func Read(r io.Reader) (*Filter, error) {
	var f *Filter
	err := filterfile.Read(r, magic, func(record []byte, data io.Reader) error {
		s, err := decodeState(record)
		if err == nil {
			f, err = s.load(data)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// FromRedisBloom loads a dump from BF.SCANDUMP. Header is its first chunk, and
// data is the others in order. The filter hashes, adds and answers as RedisBloom's
// did. A header that is refused gives [ErrBadHeader] or [ErrOldLayout].
func FromRedisBloom(header []byte, data io.Reader) (*Filter, error) {
	s, err := decodeImported(header)
	if err != nil {
		return nil, err
	}
	return s.load(data)
}

// load makes the filter on the Go heap, and reads its bits from data.
func (s *state) load(data io.Reader) (*Filter, error) {
	if s.window != nil {
		return nil, ErrWindow
	}
	size, err := totalSize(s.shapes)
	if err != nil {
		return nil, err
	}
	f := new(Filter)
	err = filterfile.ReadData(data, size, func() ([]*slab.Slab, error) {
		if err := f.build(nil, s.config, s.origin, s.shapes...); err != nil {
			return nil, err
		}
		return f.slabs(), nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}
