package dump

import (
	"bytes"
	"encoding/binary"

	"github.com/weir/weir/internal/rdb"
	"github.com/weir/weir/internal/redisbloom"
)

// RedisBloom's payloads have the fields of SCANDUMP's header in another order, with each layer's
// bytes among them. So these methods unpack a value's header, code the fields, and pack it again.

func (v *value) codeBloom(c *rdb.Codec) {
	var head redisbloom.BloomHeader
	header := bytes.NewReader(v.header)
	unpack(header, &head)
	layers := make([]redisbloom.BloomLayer, head.Layers)
	unpack(header, layers)

	rdb.Uint(c, &head.Items)
	rdb.Uint(c, &head.Layers)
	rdb.Uint(c, &head.Flags)
	rdb.Uint(c, &head.Expansion)
	v.eachLayer(c, uint64(head.Layers), func(i int, bits *rdb.String) {
		layer := element(&layers, i)
		rdb.Uint(c, &layer.Capacity)
		c.Float(&layer.ErrorRate)
		rdb.Uint(c, &layer.Hashes)
		c.Float(&layer.BitsPerItem)
		rdb.Uint(c, &layer.Bits)
		rdb.Uint(c, &layer.Log2Bits)
		c.String(bits)
		rdb.Uint(c, &layer.Items)
		layer.Bytes = bits.Size
	})
	v.header = pack(head, layers)
}

func (v *value) codeCuckoo(c *rdb.Codec) {
	var head redisbloom.CuckooHeader
	unpack(bytes.NewReader(v.header), &head)

	rdb.Uint(c, &head.Tables)
	rdb.Uint(c, &head.Buckets)
	rdb.Uint(c, &head.Items)
	rdb.Uint(c, &head.Deletes)
	rdb.Uint(c, &head.BucketSize)
	rdb.Uint(c, &head.MaxIterations)
	rdb.Uint(c, &head.Expansion)
	bucketSize := max(1, uint64(head.BucketSize)) // package cuckoo refuses 0
	v.eachLayer(c, head.Tables, func(_ int, slots *rdb.String) {
		buckets := slots.Size / bucketSize
		rdb.Uint(c, &buckets)
		c.String(slots)
		if buckets != slots.Size/bucketSize {
			c.Fail(rdb.ErrMalformed)
		}
	})
	v.header = pack(head)
}

// unpack leaves the fields at zero if there is no header yet, as when a payload is being decoded.
func unpack(header *bytes.Reader, fields any) { _ = binary.Read(header, binary.LittleEndian, fields) }

func pack(parts ...any) (header []byte) {
	for _, fields := range parts {
		header, _ = binary.Append(header, binary.LittleEndian, fields) // it fails only for a type of no fixed size
	}
	return header
}
