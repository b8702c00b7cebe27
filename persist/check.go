package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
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
	s.keyspace, s.admitsMember = filter.New(s, math.MaxInt64, time.Now), true
	var groupIndex uint64
	err = s.read(ctx, func(db *pebble.DB) error {
		return cmp.Or(db.CheckLevels(nil), scan(ctx, db, bounds(groupLogPrefix), func(key, _ []byte) error {
			groupIndex = lastNumber(key)
			return nil
		}))
	})
	report := Report{s.keyspace, s.seal != nil, s.fs.mayHaveLostWrites, s.member != nil, s.lastIndex, groupIndex, s.dir.size()}
	if err := errors.Join(err, s.lock.Close()); err != nil {
		s.keyspace.Close()
		return Report{}, err
	}
	return report, nil
}

// OpenExisting is Open for a tool, which must not make a data directory of some other one.
func OpenExisting(options Options) (*Store, error) {
	s := newStore(options)
	names, err := s.dir.fs.List(s.dir.name)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(names, pebbleDir) && !slices.Contains(names, formatFile) && !slices.Contains(names, restoringMark) {
		return nil, fmt.Errorf("%s is not a weir data directory", s.dir.name)
	}
	if err := s.take(); err != nil {
		return nil, err
	}
	return s, nil
}
