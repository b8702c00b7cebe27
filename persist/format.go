package persist

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// The data directory holds:
const (
	pebbleDir  = "pebble"
	scratchDir = "scratch" // tables being written and rebuilds' spools, emptied at start
	// deferredMark exists from the first deferred fsync until a clean stop.
	deferredMark = "deferred-fsync"
)

// Pebble's keys are a letter and big-endian 64-bit numbers:
//
//	f id          a filter's record
//	h             the keyspace's header, with the snapshot's position
//	p id page     a page of a slab; one that is not there is all zeros
//	w index       a log entry
//
// The log sorts last so that no table of a snapshot spans it.
const (
	recordPrefix = 'f'
	headerPrefix = 'h'
	pagePrefix   = 'p'
	logPrefix    = 'w'
)

// formatVersion is the first byte of every value.
const formatVersion = 1

func key(prefix byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 17), prefix)
	for _, number := range numbers {
		key = binary.BigEndian.AppendUint64(key, number)
	}
	return key
}

// lastNumber is the number that ends a key, other than the header's.
func lastNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func bounds(prefix byte) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: key(prefix), UpperBound: key(prefix + 1)}
}

func newValue(buffer []byte) []byte { return append(buffer[:0], formatVersion) }

// payload is the iterator's value without its version.
func payload(iter *pebble.Iterator) ([]byte, error) {
	value, err := iter.ValueAndErr()
	switch {
	case err != nil:
		return nil, err
	case len(value) == 0:
		return nil, errors.New("empty record")
	case value[0] != formatVersion:
		return nil, fmt.Errorf("stored in format version %d, but this weir reads only version %d", value[0], formatVersion)
	}
	return value[1:], nil
}
