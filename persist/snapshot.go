package persist

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

const (
	leastSaving = 16 << 20
	spareLog    = 160 << 20

	checkInterval = 50 * time.Millisecond
	idleInterval  = time.Second // the disk fills and empties without our writing to it
	retryInterval = 5 * time.Second
)

type snapshots struct {
	one       sync.Mutex // held while one is taken
	nudge     chan struct{}
	requested atomic.Bool
	running   atomic.Bool
	failed    atomic.Bool
	lastTime  atomic.Int64
	count     atomic.Int64
}

func (s *snapshots) wake() {
	select {
	case s.nudge <- struct{}{}:
	default:
	}
}

// Stats describe a store's log and snapshots, for INFO and metrics.
type Stats struct {
	LogSize      int64
	DiskSize     int64
	Snapshots    int64
	LastSnapshot time.Time // or the start, if there has been none since
	Saving       bool
	LastFailed   bool
}

// Stats reports the current figures.
func (s *Store) Stats() Stats {
	return Stats{
		LogSize:      s.logSize.Load(),
		DiskSize:     s.dir.size(),
		Snapshots:    s.snapshots.count.Load(),
		LastSnapshot: time.Unix(s.snapshots.lastTime.Load(), 0),
		Saving:       s.snapshots.running.Load() || s.snapshots.requested.Load(),
		LastFailed:   s.snapshots.failed.Load(),
	}
}

// Save takes a snapshot and cuts the log. Reads and writes go on meanwhile.
func (s *Store) Save() error {
	s.snapshots.one.Lock()
	defer s.snapshots.one.Unlock()
	s.snapshots.running.Store(true)
	defer s.snapshots.running.Store(false)
	s.snapshots.requested.Store(false)

	cut := s.logSize.Load()
	err := s.save()
	if s.snapshots.failed.Store(err != nil); err != nil {
		return err
	}
	s.logSize.Add(-cut)
	s.snapshots.lastTime.Store(time.Now().Unix())
	s.snapshots.count.Add(1)
	return nil
}

func (s *Store) save() error {
	if s.member != nil {
		return s.member.save()
	}
	snapshot := s.keyspace.Freeze()
	if err := snapshot.Save(); err != nil {
		return err
	}
	return s.cutLog(logPrefix, snapshot.Index+1)
}

// cutLog frees the entries before one at once, as a range deletion would not.
func (s *Store) cutLog(prefix byte, keep uint64) error {
	// Otherwise their memtable is flushed later, and the space comes back only then.
	if err := s.db.Flush(); err != nil {
		return err
	}
	return s.excise(key(prefix), key(prefix, keep))
}

// SaveSoon asks for a snapshot in the background.
func (s *Store) SaveSoon() {
	s.snapshots.requested.Store(true)
	s.snapshots.wake()
}

// A snapshot is due once it would free enough, in log and in deleted filters,
// for the dirty pages that it would write. The longer the log may grow, the fewer
// bytes are written per add, but the more disk it takes and the longer its replay.
func (s *Store) snapshotDue() bool {
	dirty, garbage := s.keyspace.Backlog()
	headroom := s.room.plan(dirty)
	worthwhile := max(min(8*dirty, spareLog+dirty/2), leastSaving)
	worthwhile = min(worthwhile, max(headroom, s.room.unit()/4)) // less, if the disk is short of room
	return s.snapshots.requested.Load() || s.logSize.Load()+garbage >= worthwhile
}

func (s *Store) runSnapshots(ctx context.Context) {
	for pause := time.Duration(0); ; {
		select {
		case <-s.snapshots.nudge:
		case <-time.After(idleInterval):
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if pause = checkInterval; !s.snapshotDue() {
			continue
		}
		if err := s.saveAndReport(); errors.Is(err, ErrDiskFull) {
			pause = idleInterval
		} else if err != nil {
			pause = retryInterval
		}
	}
}

func (s *Store) saveAndReport() error {
	reported := s.snapshots.failed.Load()
	err := s.Save()
	if err != nil && !reported {
		s.logger.Error("snapshot failed; the log still holds every write", "error", err)
	}
	return err
}
