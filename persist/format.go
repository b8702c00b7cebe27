package persist

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
)

// The data directory holds these, and the marker "shared" of package server/share:
const (
	lockFile = "LOCK"
	// formatFile names the format version. It is written once Pebble's files
	// exist, so from then on their absence is damage and not a new directory.
	formatFile  = "FORMAT"
	pebbleDir   = "pebble"
	scratchDir  = "weir-scratch" // tables being written, spools and the ballast; emptied at start, so named as nobody else's
	ballastFile = "ballast"
	// cleanStopFile exists from a clean stop until the next start. See cleanstop.go.
	cleanStopFile = "stopped"
	// deferredMarker exists from the first deferred fsync until a clean stop.
	deferredMarker = "deferred-fsync"
	// restoringMarker exists until a restore has finished.
	restoringMarker = "restoring"
)

// Pebble's keys are a letter and big-endian 64-bit numbers:
//
//	f id          a filter's record
//	h             the keyspace's header, with the snapshot's position
//	p id page     a page of a slab; one that is not there is all zeros
//	w index       an entry of a lone server's log
//	x             a group's state at the snapshot
//	y index       an entry of a group's log
//	z             a member's own record
//
// The logs sort after the filters so that no table of a snapshot spans them.
const (
	recordPrefix = 'f'
	headerPrefix = 'h'
	pagePrefix   = 'p'
	logPrefix    = 'w'

	groupPrefix    = 'x'
	groupLogPrefix = 'y'
	selfPrefix     = 'z'
)

// formatVersion is the first byte of every value, and is named by a directory and a backup.
const formatVersion = 1

func key(prefix byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 17), prefix)
	for _, number := range numbers {
		key = binary.BigEndian.AppendUint64(key, number)
	}
	return key
}

func validKey(key []byte) bool {
	if len(key) == 0 {
		return false
	}
	switch key[0] {
	case headerPrefix, groupPrefix, selfPrefix:
		return len(key) == 1
	case recordPrefix, logPrefix, groupLogPrefix:
		return len(key) == 1+8
	default:
		return key[0] == pagePrefix && len(key) == 1+8+8
	}
}

// lastNumber is the number that ends a key, other than the header's.
func lastNumber(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func bounds(prefix byte) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: key(prefix), UpperBound: key(prefix + 1)}
}

func newValue(buffer []byte) []byte { return append(buffer[:0], formatVersion) }

// payload is a value without its version.
func payload(value []byte) ([]byte, error) {
	if len(value) == 0 {
		return nil, damaged("it is empty")
	}
	return value[1:], checkVersion(int(value[0]))
}

func checkVersion(version int) error {
	if version != formatVersion {
		return fmt.Errorf("stored in format version %d, but this weir reads only version %d", version, formatVersion)
	}
	return nil
}

// headerIndex is the position of the snapshot that has this header.
func headerIndex(header []byte) (uint64, error) {
	return filter.New(nil, 0, time.Now).RestoreHeader(header)
}
