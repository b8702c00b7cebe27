// Package persist keeps a keyspace in Pebble, as a snapshot and the log of
// entries after it. docs/design.md gives the stored format.
package persist

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/filter"
)

// ErrClosed is returned for writes after Close.
var ErrClosed = errors.New("the server is shutting down")

// Options say where and how to store. Only Dir is required.
type Options struct {
	Dir string
	// EverySecond defers fsyncs by up to a second. See [Store.SetEverySecond].
	EverySecond bool
	Logger      *slog.Logger
	FS          vfs.FS
}

// Store is a data directory. It is the [filter.Log] of one keyspace.
type Store struct {
	fs       *deferringFS
	dir      string
	logger   *slog.Logger
	lock     *pebble.Lock
	options  *pebble.Options
	db       *pebble.DB
	keyspace *filter.Keyspace

	queue     chan *request
	admission sync.RWMutex // held to send to queue, and exclusively to open or close it
	admitting bool
	logSize   atomic.Int64
	room      room
	scratchID atomic.Uint64
	snapshots snapshots

	stop    context.CancelFunc
	chores  sync.WaitGroup
	writing sync.WaitGroup
}

// Open takes the directory, creating it if need be. Call Recover next.
func Open(options Options) (_ *Store, err error) {
	if options.FS == nil {
		options.FS = vfs.Default
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Store{
		dir:    options.Dir,
		logger: options.Logger,
		queue:  make(chan *request, maxGroupEntries),
		stop:   func() {},
	}
	s.snapshots.nudge = make(chan struct{}, 1)
	s.fs = &deferringFS{FS: options.FS, dir: s.dir, fatal: pebbleLogger{s.logger}.Fatalf}
	s.room = room{fs: options.FS, dir: s.dir}
	if err := makeDir(s.fs, s.path(pebbleDir)); err != nil {
		return nil, err
	}
	if s.lock, err = pebble.LockDirectory(s.path(pebbleDir), s.fs); err != nil {
		return nil, fmt.Errorf("cannot lock %s; is another weir using it? (%w)", s.dir, err)
	}
	if err := s.open(options.EverySecond); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", s.dir, err), s.lock.Close())
	}
	return s, nil
}

func (s *Store) open(everySecond bool) (err error) {
	if err := errors.Join(s.fs.RemoveAll(s.path(scratchDir)), makeDir(s.fs, s.path(scratchDir))); err != nil {
		return err
	}
	if err := s.fs.mendAfterPowerLoss(); err != nil {
		return err
	}
	if err := s.SetEverySecond(everySecond); err != nil {
		return err
	}
	s.options = &pebble.Options{
		FS:     s.fs,
		Lock:   s.lock,
		Logger: pebbleLogger{s.logger},
		// Older formats open a log with a damaged middle as if it ended there.
		FormatMajorVersion:          pebble.FormatValueSeparation,
		MemTableSize:                16 << 20,
		MemTableStopWritesThreshold: 4,
		// Filters are read once, at start.
		CacheSize: 1 << 20,
	}
	// Filter bits are random, and the log is soon deleted.
	s.options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	s.options.EnsureDefaults()
	s.db, err = pebble.Open(s.path(pebbleDir), s.options)
	return err
}

// Dir is the data directory.
func (s *Store) Dir() string { return s.dir }

func (s *Store) path(name string) string { return s.fs.PathJoin(s.dir, name) }

// Close finishes the writes under way, takes a snapshot and frees the directory.
func (s *Store) Close() error {
	s.stop()
	s.chores.Wait()
	var err error
	if s.stopWriting() {
		// The log has everything, so a snapshot that fails costs only start-up time.
		if err := s.Save(); err != nil {
			s.logger.Warn("no snapshot at shutdown", "error", err)
		}
		if err = s.db.Close(); err == nil {
			err = s.fs.markStoppedCleanly()
		}
	} else {
		err = s.db.Close()
	}
	return errors.Join(err, s.lock.Close())
}

// makeDir creates a private directory whose name survives a power cut.
func makeDir(fs vfs.FS, dir string) error {
	if _, err := fs.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	parent := fs.PathDir(dir)
	if parent != dir {
		if err := makeDir(fs, parent); err != nil {
			return err
		}
	}
	if err := fs.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return syncDir(fs, parent)
}

func syncDir(fs vfs.FS, dir string) error {
	file, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

type pebbleLogger struct{ *slog.Logger }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.Debug("storage", "event", fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.Error("storage", "error", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would report the failed write as a success.
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.Error("stopping, as storage failed", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
