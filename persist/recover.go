package persist

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist/disk"
)

// ErrMember means that a member's directory was opened as a lone server's.
var ErrMember = errors.New("it belongs to a member of a group, and alone it would miss the group's writes; " +
	`start it with its --group-listen and other group flags, or see "weir group recover --help"`)

// Recover loads the stored state into an empty keyspace whose log is s, and
// then starts taking writes, snapshots and expiries. Once ctx has ended, a write
// that is stuck on a full disk ends the process rather than hold up its stop.
func (s *Store) Recover(ctx context.Context, keyspace *filter.Keyspace) error {
	found, err := s.read(ctx, keyspace, func(db *pebble.DB) error {
		self, err := readRecord(ctx, db, selfPrefix)
		if self != nil {
			return ErrMember
		}
		return err
	})
	if err != nil {
		return err
	}
	l, err := s.becomeLone(keyspace, found)
	if err != nil {
		return err
	}
	l.start(ctx)
	return nil
}

// RecoverMember is Recover for a directory that is a member's, or is to become one.
// Of a member's it loads only the snapshot. Call JoinGroup if need be, and then Start.
func (s *Store) RecoverMember(ctx context.Context, keyspace *filter.Keyspace) (*Member, error) {
	found, err := s.read(ctx, keyspace, func(*pebble.DB) error { return nil })
	if err != nil {
		return nil, err
	}
	if found.self == nil {
		l, err := s.becomeLone(keyspace, found)
		if err != nil {
			return nil, err
		}
		return &Member{parts: l.parts, leaveLoneRole: func(m *Member) error {
			m.snapshotIndex = l.log.stop()
			if err := s.Save(); err != nil {
				return err
			}
			return s.snapshots.between(func() error { // a client may ask for a snapshot at any time
				s.role = memberRole{m}
				return nil
			})
		}}, nil
	}
	p, err := s.openParts(keyspace, found)
	if err != nil {
		return nil, err
	}
	m := &Member{Self: found.self, State: found.groupState, parts: p, snapshotIndex: found.lastIndex}
	s.role = memberRole{m}
	return m, nil
}

func (s *Store) becomeLone(keyspace *filter.Keyspace, found recovered) (*lone, error) {
	p, err := s.openParts(keyspace, found)
	if err != nil {
		return nil, err
	}
	l := newLone(p, found.lastIndex)
	s.role = l
	return l, l.settleLastRun()
}

func (s *Store) openParts(keyspace *filter.Keyspace, found recovered) (*parts, error) {
	db, err := openDatabase(s.volume, found.gap)
	if err != nil {
		return nil, fmt.Errorf("opening %s for writing: %w", s.volume.dir.name, err)
	}
	s.db, s.keyspace = db, keyspace
	s.snapshots.logGrew(found.logSize)
	return &parts{db: db, keyspace: keyspace, snapshots: s.snapshots, lossUnrecorded: found.mayHaveLostWrites}, nil
}

// recovered is what a start learns of a directory, beside the keyspace.
type recovered struct {
	// self and groupState are a member's two records. A lone server has neither.
	self, groupState []byte
	lastIndex        uint64 // the keyspace's position
	logSize          int64  // the cost of the entries that were replayed
	// mayHaveLostWrites means that the last run deferred its fsyncs and did not stop cleanly.
	mayHaveLostWrites bool
	gap               disk.Gap
}

// read fills the keyspace, unless check objects to the data first. Pebble is open
// only for reading, so damaged data is left exactly as it was found.
func (s *Store) read(ctx context.Context, keyspace *filter.Keyspace, check func(*pebble.DB) error) (recovered, error) {
	var found recovered
	db, err := s.volume.openForReading(&found)
	if db != nil {
		err = check(db)
		if err == nil {
			err = found.load(ctx, db, keyspace)
		}
		err = cmp.Or(nameDamage(err), db.Close())
	}
	if err == nil && s.lastStop != nil && found.lastIndex != s.lastStop.index {
		err = damaged("the log ends at entry %d, but ended at %d when weir stopped", found.lastIndex, s.lastStop.index)
	}
	if err != nil {
		return recovered{}, fmt.Errorf("loading %s: %w", s.volume.dir.name, err)
	}
	return found, nil
}
