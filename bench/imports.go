//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"math/bits"
)

// importEmpty loads the dump of an empty filter as RedisBloom would size it, so
// that a comparison of two weirs needs no RedisBloom. Later adds keep its layout.
func (s *subject) importEmpty(ctx context.Context, f filter) error {
	fields, size := emptyBloomHeader(f.items)
	if f.family == "CF" {
		fields, size = emptyCuckooHeader(f.items, 1)
	}
	return s.loadEmpty(ctx, f, fields, 1, size)
}

// loadEmpty loads a dump with those fields in its header, and layers of zeros that have size bytes each.
func (s *subject) loadEmpty(ctx context.Context, f filter, fields []any, layers, size uint64) error {
	var header bytes.Buffer
	for _, field := range fields {
		if err := binary.Write(&header, binary.LittleEndian, field); err != nil {
			return err
		}
	}
	err := s.Do(ctx, f.family+".LOADCHUNK", f.key, 1, header.Bytes()).Err()
	const chunkSize = 16 << 20
	for sent := uint64(0); sent < layers*size && err == nil; {
		chunk := make([]byte, min(chunkSize, size-sent%size))
		sent += uint64(len(chunk))
		err = s.Do(ctx, f.family+".LOADCHUNK", f.key, sent+1, chunk).Err()
	}
	return err
}

// emptyBloomHeader has one layer. The bloom package defines the fields.
func emptyBloomHeader(capacity uint64) (fields []any, size uint64) {
	const (
		items, layers, flags, expansion = uint64(0), uint32(1), uint32(5), uint32(2)
		layerRate, log2Bits             = errorRate / 2, uint8(0)
	)
	bitsPerItem := -math.Log(layerRate) / (math.Ln2 * math.Ln2)
	size = 8 * uint64(math.Ceil(float64(capacity)*bitsPerItem/64))
	hashes := uint32(math.Ceil(math.Ln2 * bitsPerItem))
	return []any{items, layers, flags, expansion, size, 8 * size, items, layerRate, bitsPerItem, hashes, capacity, log2Bits}, size
}

// emptyCuckooHeader has tables of that size each, with a byte for each slot. The cuckoo package defines the fields.
func emptyCuckooHeader(capacity, tables uint64) (fields []any, size uint64) {
	const (
		items, deletes                       = uint64(0), uint64(0)
		bucketSize, maxIterations, expansion = uint16(2), uint16(20), uint16(1)
	)
	size = 1 << bits.Len64(capacity-1)
	return []any{items, size / uint64(bucketSize), deletes, tables, bucketSize, maxIterations, expansion}, size
}
