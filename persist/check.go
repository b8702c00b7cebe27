package persist

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
)

// Report describes a data directory in which Check found no damage.
type Report struct {
	// Keyspace holds the filters, for reading only. The caller closes it.
	Keyspace *filter.Keyspace
	// StoppedCleanly means that the files were also compared with the record of that stop.
	StoppedCleanly bool
	// MayHaveLostWrites means that the last run deferred its fsyncs and did not stop cleanly.
	MayHaveLostWrites bool
	// Member means that it is a group's, and that the keyspace is as at its last snapshot.
	Member bool
	// LastIndex is the keyspace's position. A member's log, in which an entry is a batch, ends at GroupIndex, or is empty.
	LastIndex, GroupIndex uint64
	DiskSize              int64
}

// Check loads a stopped server's data as a start would, and reads the parts of
// tables that a start skips. It changes nothing.
func Check(ctx context.Context, options Options) (Report, error) {
	s, err := OpenExisting(options)
	if err != nil {
		return Report{}, err
	}
	keyspace := filter.New(s, math.MaxInt64, time.Now)
	keyspace.SetInterpreter(options.Interpreter)
	var groupIndex uint64
	found, err := s.read(ctx, keyspace, func(db *pebble.DB) error {
		return cmp.Or(db.CheckLevels(nil), scan(ctx, db, bounds(groupLogPrefix), func(key, _ []byte) error {
			groupIndex = lastNumber(key)
			return nil
		}))
	})
	if err := errors.Join(err, s.Close()); err != nil {
		keyspace.Close()
		return Report{}, err
	}
	return Report{
		Keyspace: keyspace, StoppedCleanly: s.lastStop != nil, MayHaveLostWrites: found.mayHaveLostWrites,
		Member: found.self != nil, LastIndex: found.lastIndex, GroupIndex: groupIndex, DiskSize: s.Stats().DiskSize,
	}, nil
}
