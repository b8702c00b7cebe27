package persist

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
)

const (
	// A snapshot is due when the log is as large as the pages that it would
	// replace, which bounds both the disk used and the bytes written per add.
	// It is also due when it would free as much as it writes. Less than
	// leastSaving is not worth one.
	leastSaving = 16 << 20

	checkInterval = 50 * time.Millisecond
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

// Stats reports the current figures.
func (s *Store) Stats() filter.LogStats {
	return filter.LogStats{
		LogSize:      s.logSize.Load(),
		DiskSize:     int64(s.db.Metrics().DiskSpaceUsage()),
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
	index, err := s.keyspace.Save()
	if err == nil {
		// Unlike a range deletion, this frees the space at once.
		err = s.db.Excise(context.Background(), pebble.KeyRange{Start: key(logPrefix), End: key(logPrefix, index+1)})
	}
	if s.snapshots.failed.Store(err != nil); err != nil {
		return err
	}
	s.logSize.Add(-cut)
	s.snapshots.lastTime.Store(time.Now().Unix())
	s.snapshots.count.Add(1)
	return nil
}

// SaveSoon asks for a snapshot in the background.
func (s *Store) SaveSoon() {
	s.snapshots.requested.Store(true)
	s.snapshots.wake()
}

func (s *Store) snapshotDue() bool {
	dirty, garbage := s.keyspace.Backlog()
	return s.snapshots.requested.Load() || s.logSize.Load()+garbage >= max(dirty, leastSaving)
}

func (s *Store) runSnapshots(ctx context.Context) {
	for pause := time.Duration(0); ; {
		select {
		case <-s.snapshots.nudge:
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
		if err := s.Save(); err != nil {
			s.logger.Error("snapshot failed; the log still holds every write", "error", err)
			pause = retryInterval
			s.snapshots.wake()
		}
	}
}
