package dump

import (
	"fmt"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/rdb"
)

// The types of DUMP's payloads. RedisBloom's two are for imported filters, and Redis refuses the third.
var (
	bloomType  = rdb.Type{Name: "MBbloom--", Version: 4}
	cuckooType = rdb.Type{Name: "MBbloomCF", Version: 4}
	nativeType = rdb.Type{Name: "weir-dump", Version: 1}
)

// maxLayers is the most tables that a cuckoo filter can have. It bounds the memory that a payload of tiny layers takes.
const maxLayers = 1 << 16

// value is what a payload holds. Each type has a method that codes it.
type value struct {
	// header is SCANDUMP's first chunk.
	header []byte
	layers []rdb.String
}

// eachLayer codes count layers. It gives fields the layer's bytes, to code among the rest.
func (v *value) eachLayer(c *rdb.Codec, count uint64, fields func(i int, bytes *rdb.String)) {
	if count > maxLayers {
		c.Fail(rdb.ErrMalformed)
	}
	c.Repeat(count, func(i int) { fields(i, element(&v.layers, i)) })
}

// element returns one of a list, which grows as it is decoded.
func element[T any](list *[]T, i int) *T {
	if i == len(*list) {
		*list = append(*list, *new(T))
	}
	return &(*list)[i]
}

func (v *value) codeNative(c *rdb.Codec) {
	header, count := rdb.Plain(v.header), uint64(len(v.layers))
	c.String(&header)
	rdb.Uint(c, &count)
	v.eachLayer(c, count, func(_ int, bytes *rdb.String) { c.String(bytes) })
	v.header = header.Bytes
}

// Payload returns DUMP's reply for a filter. It points into the filter, and so is valid only while the view is open.
func Payload(view filter.View, f *filter.Filter) (rdb.Payload, error) {
	if err := checkComplete(f); err != nil {
		return rdb.Payload{}, err
	}
	v := value{header: view.DumpHeader(f)}
	for _, s := range f.Slabs() {
		v.layers = append(v.layers, rdb.Plain(s.Bytes))
	}
	switch {
	case f.Imported() && f.Is(filter.Bloom):
		return rdb.Encode(bloomType, v.codeBloom), nil
	case f.Imported():
		return rdb.Encode(cuckooType, v.codeCuckoo), nil
	}
	// No other chunk has to name this dump, and one id for all gives equal filters equal payloads.
	header := Frame{Kind: f.Kind(), ID: 1, Payload: v.header, Folding: f.Folding()}
	v.header = header.Encode()
	return rdb.Encode(nativeType, v.codeNative), nil
}

// Restore returns the mutation that puts a payload's filter at a key. It points into the payload.
func Restore(key filter.Key, payload []byte) (*filter.LoadWhole, error) {
	var v value
	var found rdb.Type
	err := rdb.Decode(payload, func(t rdb.Type, c *rdb.Codec) {
		found = t
		v.decode(t, c)
	})
	if err != nil {
		return nil, err
	}
	m := &filter.LoadWhole{Header: filter.LoadHeader{Key: key, Header: v.header}}
	for _, layer := range v.layers {
		m.Layers = append(m.Layers, filter.Layer{Bytes: layer.Bytes, Compressed: layer.Compressed})
	}
	switch found {
	case bloomType:
		m.Header.Kind = filter.Bloom
	case cuckooType:
		m.Header.Kind = filter.Cuckoo
	default:
		header, err := DecodeFrame(v.header)
		if err != nil {
			return nil, err
		}
		m.Header = *header.LoadHeader(key)
	}
	return m, nil
}

func (v *value) decode(t rdb.Type, c *rdb.Codec) {
	switch {
	case t == bloomType:
		v.codeBloom(c)
	case t == cuckooType:
		v.codeCuckoo(c)
	case t == nativeType:
		v.codeNative(c)
	case t.Name == bloomType.Name, t.Name == cuckooType.Name, t.Name == nativeType.Name:
		c.Fail(fmt.Errorf("the payload has version %d of the encoding of %s, which this weir does not read", t.Version, t.Name))
	default:
		c.Fail(rdb.TypeError(t.Name))
	}
}
