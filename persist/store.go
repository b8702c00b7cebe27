// Package persist keeps a keyspace in Pebble, as a snapshot and the log of
// entries after it. format.go, seal.go and backupfile.go give the stored formats.
package persist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/yield"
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
	dir      directory
	fs       *deferringFS // what Pebble writes through
	logger   *slog.Logger
	lock     io.Closer
	seal     *seal // nil unless the last run stopped cleanly
	options  *pebble.Options
	db       *pebble.DB // nil until the data has loaded
	keyspace *filter.Keyspace

	admitsMember bool
	member       *Member // nil on a lone server

	queue     chan *request
	admission sync.RWMutex // held to send to queue, and exclusively to open or close it
	admitting bool
	lastIndex uint64 // belongs to the writer while that runs
	logSize   atomic.Int64
	room      *room
	scratchID atomic.Uint64
	snapshots snapshots
	yielder   yield.Yielder

	stop    context.CancelFunc
	chores  sync.WaitGroup
	writing sync.WaitGroup
}

// Open takes the directory, creating it if need be. Call Recover next.
// Nothing stored changes until that has read all of it.
func Open(options Options) (*Store, error) {
	s := newStore(options)
	if err := makeDir(s.dir.fs, s.dir.name); err != nil {
		return nil, err
	}
	if err := s.take(); err != nil {
		return nil, err
	}
	return s, nil
}

func newStore(options Options) *Store {
	if options.FS == nil {
		options.FS = vfs.Default
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	s := &Store{
		dir:    directory{options.FS, options.Dir},
		logger: options.Logger,
		queue:  make(chan *request, maxGroupEntries),
		stop:   func() {},
	}
	s.snapshots.nudge = make(chan struct{}, 1)
	s.room = &room{dir: s.dir, logger: s.logger}
	s.fs = &deferringFS{FS: pebbleFS{options.FS, s.room, &s.yielder}, dir: s.dir, room: s.room, fatal: pebbleLogger{s.logger}.Fatalf}
	s.fs.deferring.Store(options.EverySecond)
	return s
}

// take locks the directory, and looks for the damage that shows without reading the data.
func (s *Store) take() (err error) {
	if s.lock, err = s.dir.lock(); err != nil {
		return err
	}
	if err = s.dir.checkFormat(); err == nil {
		s.seal, err = s.dir.checkSeal()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("opening %s: %w", s.dir.name, err), s.lock.Close())
	}
	return nil
}

// openForWriting makes the first changes to the directory.
func (s *Store) openForWriting() (err error) {
	// Emptying scratch frees the last run's ballast, which makes room for the rest.
	if err := errors.Join(s.dir.fs.RemoveAll(s.dir.path(scratchDir)), makeDir(s.dir.fs, s.dir.path(scratchDir))); err != nil {
		return err
	}
	if err := s.room.take(0, forEssentials); err != nil {
		return err
	}
	if err := errors.Join(s.dir.remove(sealFile), makeDir(s.dir.fs, s.dir.path(pebbleDir))); err != nil {
		return err
	}
	if err := errors.Join(s.fs.mendAfterPowerLoss(), s.SetEverySecond(s.EverySecond())); err != nil {
		return err
	}
	s.options = s.pebbleOptions(s.fs)
	if s.db, err = pebble.Open(s.dir.path(pebbleDir), s.options); err != nil {
		return err
	}
	if marked, err := s.dir.has(formatFile); marked || err != nil {
		return err
	}
	// Pebble writes its first log file in an old format, in which damage passes for the end. This starts another.
	if err := s.db.Flush(); err != nil {
		return err
	}
	return s.dir.write(formatFile, fmt.Appendf(nil, formatText, formatVersion))
}

// Dir is the data directory.
func (s *Store) Dir() string { return s.dir.name }

// Close finishes the writes under way, takes a snapshot and frees the directory.
func (s *Store) Close() error {
	defer s.yielder.Close()
	s.room.patient.Store(false)
	s.stop()
	s.chores.Wait()
	var err error
	if s.stopWriting() || s.member != nil && s.db != nil {
		// The log has everything, so a snapshot that fails costs only start-up time.
		if err := s.Save(); err != nil {
			s.logger.Warn("no snapshot at shutdown", "error", err)
		}
		err = s.closeAndSeal()
	} else if s.db != nil {
		err = s.db.Close()
	}
	return errors.Join(err, s.lock.Close())
}

func (s *Store) closeAndSeal() error {
	db := s.db
	s.db = nil
	if err := db.Close(); err != nil {
		return err
	}
	if err := s.fs.markStoppedCleanly(); err != nil {
		return err
	}
	if err := s.room.take(0, forEssentials); err != nil {
		return fmt.Errorf("every write is stored, but the clean stop is not recorded: %w", err)
	}
	return s.dir.writeSeal(s.lastIndex)
}
