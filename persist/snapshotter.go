package persist

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/persist/disk"
)

const (
	// minSaving is the least that a snapshot must free to be worth taking.
	minSaving = 16 << 20
	// spareLog is how far the log may outgrow half of the dirty pages.
	spareLog = 160 << 20

	checkInterval = 50 * time.Millisecond
	idleInterval  = time.Second // The disk fills and empties without our writing to it.
	retryInterval = 5 * time.Second
)

// entryCost is how much an entry counts towards the next snapshot:
// its bytes, and an allowance for Pebble's key and the time to replay it.
func entryCost(entry []byte) int64 { return int64(len(entry)) + 128 }

// snapshotEnv is all that a snapshotter needs from outside.
type snapshotEnv struct {
	// snapshot takes one, and cuts the log.
	snapshot func() error
	// backlog is about how many bytes a snapshot would write, and how many of deleted filters it would free.
	backlog func() (dirty, garbage int64)
	// diskSize measures the stored data.
	diskSize func() int64
	budget   *disk.Budget
	logger   *slog.Logger
}

// A snapshotter takes one snapshot at a time, on request or when one is worthwhile.
// It keeps its statistics in atomics, so that reading them never waits.
type snapshotter struct {
	env    snapshotEnv
	saving sync.Mutex // held while the stored snapshot changes
	wakeUp chan struct{}
	// stop ends the background snapshots, and waits for one that is under way.
	stop func()

	requested, running, failed atomic.Bool
	logSize, diskSize, count   atomic.Int64
	lastSaved                  atomic.Int64 // in Unix seconds
}

func newSnapshotter(env snapshotEnv) *snapshotter {
	s := &snapshotter{env: env, wakeUp: make(chan struct{}, 1), stop: func() {}}
	s.diskSize.Store(env.diskSize())
	return s
}

// start takes snapshots in the background until stop. Until ctx ends, writes wait for space on a full disk.
func (s *snapshotter) start(ctx context.Context) {
	s.env.budget.Plan(0)
	s.env.budget.WaitIfFull(true)
	context.AfterFunc(ctx, func() { s.env.budget.WaitIfFull(false) })
	s.lastSaved.Store(time.Now().Unix())
	s.diskSize.Store(s.env.diskSize())
	s.wake()
	s.stop = inBackground(s.run)
}

func (s *snapshotter) logGrew(cost int64) { s.logSize.Add(cost) }

// wake has the background look at whether a snapshot is due.
func (s *snapshotter) wake() {
	select {
	case s.wakeUp <- struct{}{}:
	default:
	}
}

func (s *snapshotter) request() {
	s.requested.Store(true)
	s.wake()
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

func (s *snapshotter) stats() Stats {
	return Stats{
		LogSize:      s.logSize.Load(),
		DiskSize:     s.diskSize.Load(),
		Snapshots:    s.count.Load(),
		LastSnapshot: time.Unix(s.lastSaved.Load(), 0),
		Saving:       s.running.Load() || s.requested.Load(),
		LastFailed:   s.failed.Load(),
	}
}

// save takes a snapshot now, after any that is under way.
func (s *snapshotter) save() error {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.running.Store(true)
	defer s.running.Store(false)
	s.requested.Store(false)

	covered := s.logSize.Load()
	err := s.env.snapshot()
	s.failed.Store(err != nil)
	if err != nil {
		return err
	}
	s.logSize.Add(-covered)
	s.diskSize.Store(s.env.diskSize())
	s.lastSaved.Store(time.Now().Unix())
	s.count.Add(1)
	return nil
}

// between runs a step while no snapshot is being taken.
func (s *snapshotter) between(step func() error) error {
	s.saving.Lock()
	defer s.saving.Unlock()
	return step()
}

// due reports whether a snapshot would free enough, in log and in deleted filters,
// for the dirty pages that it would write. The longer the log may grow, the fewer
// bytes are written per add, but the more disk it takes and the longer its replay.
func (s *snapshotter) due() bool {
	dirty, garbage := s.env.backlog()
	headroom := s.env.budget.Plan(dirty)
	worthwhile := max(min(8*dirty, spareLog+dirty/2), minSaving)
	worthwhile = min(worthwhile, max(headroom, s.env.budget.Unit()/4)) // It is less on a disk that is short of space.
	return s.requested.Load() || s.logSize.Load()+garbage >= worthwhile
}

func (s *snapshotter) run(ctx context.Context) {
	measured := time.Now()
	for pause := time.Duration(0); ; pause = s.saveIfDue() {
		select {
		case <-s.wakeUp:
		case <-time.After(idleInterval):
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if time.Since(measured) >= idleInterval {
			measured = time.Now()
			s.diskSize.Store(s.env.diskSize())
		}
	}
}

// saveIfDue returns how long to wait before looking again. It logs only the first of a run of failures.
func (s *snapshotter) saveIfDue() (pause time.Duration) {
	if !s.due() {
		return checkInterval
	}
	failedBefore := s.failed.Load()
	err := s.save()
	if err == nil {
		return checkInterval
	}
	if !failedBefore {
		s.env.logger.Error("snapshot failed; the log still holds every write", "error", err)
	}
	if errors.Is(err, ErrDiskFull) {
		return idleInterval
	}
	return retryInterval
}
