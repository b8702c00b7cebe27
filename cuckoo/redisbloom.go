package cuckoo

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/redisbloom"
)

// The reasons for which a RedisBloom header is refused.
var (
	ErrHeaderSize = errors.New("cuckoo header has the wrong length")
	ErrBadHeader  = errors.New("invalid cuckoo header")
	ErrOldDump    = errors.New("the dump is from a RedisBloom before 2.2.11, the oldest version whose cuckoo dumps load")
)

// The lengths of the header before RedisBloom 2.2.11.
const (
	headerSizeIn20 = 32
	headerSizeIn22 = 46
)

const (
	importedBits = 8
	// maxImportedTables is the most that RedisBloom's cf-max-expansions allows.
	maxImportedTables = 65536
)

type header = redisbloom.CuckooHeader

// decodeImported reads and checks the first reply of CF.SCANDUMP.
func decodeImported(data []byte) (blueprint, error) {
	if len(data) == headerSizeIn20 || len(data) == headerSizeIn22 {
		return blueprint{}, ErrOldDump
	}
	var h header
	if n, err := binary.Decode(data, binary.LittleEndian, &h); err != nil || n != len(data) {
		return blueprint{}, fmt.Errorf("%w: %d bytes, not %d", ErrHeaderSize, len(data), binary.Size(h))
	}
	if h.Tables > maxImportedTables {
		return blueprint{}, fmt.Errorf("%w: %d tables", ErrBadHeader, h.Tables)
	}
	s := state{
		Config: Config{
			Capacity:   h.Buckets * uint64(h.BucketSize),
			BucketSize: int(h.BucketSize), MaxIterations: int(h.MaxIterations), Expansion: int(h.Expansion),
		},
		imported: true, buckets: h.Buckets, count: h.Items, deletes: h.Deletes,
		tables: make([]tableState, h.Tables),
	}
	for i := range s.tables {
		s.tables[i].bits = importedBits
	}
	return s.blueprint(ErrBadHeader)
}

// Imported reports whether the filter came from RedisBloom.
func (f *Filter) Imported() bool { return f.tables[0].imported }

func (f *Filter) redisBloomHeader() []byte {
	if !f.Imported() {
		return nil
	}
	// Append fails only for a type without a fixed size.
	data, _ := binary.Append(nil, binary.LittleEndian, header{
		Items: f.count, Buckets: f.Buckets(), Deletes: f.deletes, Tables: uint64(len(f.tables)),
		BucketSize: uint16(f.tables[0].bucketSize), MaxIterations: f.maxIterations, Expansion: f.expansion,
	})
	return data
}

func (s *state) checkImported() error {
	switch {
	case bits.OnesCount64(s.buckets) != 1:
		// Otherwise an evicted fingerprint would go where lookups do not.
		return fmt.Errorf("%d buckets is not a power of two", s.buckets)
	case len(s.tables) > maxImportedTables || s.ErrorRate != 0:
		return errors.New("settings that RedisBloom does not have")
	}
	for _, t := range s.tables {
		if t.bits != importedBits || t.used != 0 || len(t.counters) > 0 {
			return errors.New("a table that RedisBloom does not have")
		}
	}
	return nil
}

func importedHash(item []byte) Hash { return Hash{H1: murmur.Sum64A(item, 0)} }

func (s *shape) locateImported(h Hash) spot {
	first, fingerprint := h.H1&(s.buckets-1), h.H1%255+1
	return spot{fingerprint, first, s.alternateImported(first, fingerprint)}
}

func (s *shape) alternateImported(bucket, fingerprint uint64) uint64 {
	return (bucket ^ fingerprint*0x5bd1e995) & (s.buckets - 1)
}

func (f *Filter) storeImported(h Hash) bool {
	for i := len(f.tables) - 1; i >= 0; i-- {
		t := &f.tables[i]
		if t.fillFirstEmpty(t.locate(h)) {
			return true
		}
	}
	t := f.newest()
	return t.kick(t.locate(h), int(f.maxIterations))
}

func (t *table) fillFirstEmpty(p spot) bool {
	bucket, slot, ok := t.search(p, 0)
	if ok {
		t.set(bucket, slot, p.fingerprint)
	}
	return ok
}

// kick is RedisBloom's eviction: a walk that swaps as it goes, and back again if it fails.
func (t *table) kick(p spot, rounds int) bool {
	size := int(t.bucketSize)
	bucket, held := p.first, p.fingerprint
	swap := func(round int) {
		evicted := t.get(bucket, round%size)
		t.set(bucket, round%size, held)
		held = evicted
	}
	for round := range rounds {
		swap(round)
		bucket = t.alternate(bucket, held)
		if slot := t.find(bucket, 0); slot < size {
			t.set(bucket, slot, held)
			return true
		}
	}
	for round := rounds - 1; round >= 0; round-- {
		bucket = t.alternate(bucket, held)
		swap(round)
	}
	return false
}

// compactImported stops at the first table that it cannot empty, unless thorough.
func (f *Filter) compactImported(thorough bool) {
	for i := len(f.tables) - 1; i > 0; i-- {
		emptied := f.drain(i)
		if emptied && i == len(f.tables)-1 {
			f.dropNewest()
		}
		if !emptied && !thorough {
			break
		}
	}
	f.deletes = 0
}
