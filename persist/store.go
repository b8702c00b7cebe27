// Package persist keeps a keyspace in Pebble, as a snapshot and the log of
// entries after it.
//
// A [Store] is a locked data directory. Recovery reads it, and gives it one of two roles:
//
//	Open --+-- Recover -------> a lone server's, which writes its own log
//	       |                      | JoinGroup            ^ LeaveGroup, at the next start
//	       |                      v                      |
//	       +-- RecoverMember -> a [Member]'s, which keeps a group's log
//
// The work is done by parts that know little of each other:
//
//	directory    weir's own files: the lock, the format and the record of a clean stop
//	database     Pebble, open for writing; snapshots go into it as sorted tables
//	logWriter    orders a lone server's entries, makes them durable and applies them
//	snapshotter  decides when to take a snapshot, and keeps the statistics
//	fsyncPolicy  defers fsyncs on request, and warns the next start
//
// These invariants hold:
//
//   - An entry is durable before it is applied, and applied before it is acknowledged.
//   - A snapshot is the exact state at one position of the log. It is stored whole
//     or not at all, and the log is cut only afterwards.
//   - A start changes no file until it has read all the data.
//   - [Store.Stats], [Store.SaveSoon], [Store.EverySecond], [Store.SetEverySecond] and
//     [Member.ReserveSpace] never wait for the disk, so their callers may hold locks.
//
// The stored formats are in format.go, cleanstop.go and backupfile.go.
package persist

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist/disk"
)

var (
	// ErrClosed is returned for writes after Close.
	ErrClosed = errors.New("the server is shutting down")
	// ErrDiskFull means that a write was refused, and changed nothing.
	ErrDiskFull = disk.ErrFull
)

// Options say where and how to store. Only Dir is required.
type Options struct {
	Dir string
	// EverySecond defers fsyncs by up to a second. See [Store.SetEverySecond].
	EverySecond bool
	Logger      *slog.Logger
	FS          vfs.FS
	// Interpreter is for the functions that replay the log into a keyspace of their own.
	Interpreter filter.Interpreter
}

// Store is a locked data directory. It is the [filter.Log] of one keyspace.
// Its methods that read or write data may be called only after recovery.
type Store struct {
	volume    *volume
	lock      io.Closer
	lastStop  *cleanStop // nil unless the last run stopped cleanly
	snapshots *snapshotter

	// Recovery sets these.
	role     role
	db       *database
	keyspace *filter.Keyspace
}

// A role is what a store is used for: notRecovered, *lone or *Member.
type role interface {
	filter.Appender
	// snapshot stores the keyspace's changes and cuts the log. Only the snapshotter calls it.
	snapshot() error
	// close stores what is left, and closes the database.
	close() error
}

// notRecovered is the role of a store that has not opened its database.
type notRecovered struct{}

func (notRecovered) Append(*filter.Entry, func(*filter.Tx)) error { return ErrClosed }
func (notRecovered) snapshot() error                              { return ErrClosed }
func (notRecovered) close() error                                 { return nil }

// Open takes the directory, creating it if need be. Call Recover or RecoverMember
// next. Nothing stored changes until that has read all of it.
func Open(options Options) (*Store, error) {
	v := newVolume(options)
	if err := disk.MakeDir(v.dir.fs, v.dir.name); err != nil {
		return nil, err
	}
	return open(v)
}

// OpenExisting is Open for a tool, which must not make a data directory of some other one.
func OpenExisting(options Options) (*Store, error) {
	v := newVolume(options)
	names, err := v.dir.fs.List(v.dir.name)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(names, pebbleDir) && !slices.Contains(names, formatFile) && !slices.Contains(names, restoringMarker) {
		return nil, fmt.Errorf("%s is not a weir data directory", v.dir.name)
	}
	return open(v)
}

// open locks the directory, and looks for the damage that shows without reading the data.
func open(v *volume) (*Store, error) {
	lock, err := v.dir.lock()
	if err != nil {
		return nil, err
	}
	s := &Store{volume: v, lock: lock, role: notRecovered{}}
	err = v.dir.checkFormat()
	if err == nil {
		s.lastStop, err = v.dir.checkCleanStop()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", v.dir.name, err), lock.Close())
	}
	s.snapshots = newSnapshotter(snapshotEnv{
		snapshot: func() error { return s.role.snapshot() },
		backlog:  func() (dirty, garbage int64) { return s.keyspace.Backlog() },
		diskSize: v.dir.size,
		budget:   v.budget,
		logger:   v.logger,
	})
	return s, nil
}

// Append implements [filter.Log].
func (s *Store) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	return s.role.Append(entry, observe)
}

// Store implements [filter.Log].
func (s *Store) Store(snapshot *filter.Snapshot) error { return s.db.storeSnapshot(snapshot) }

// Spool implements [filter.Log].
func (s *Store) Spool() (filter.Spool, error) { return s.volume.spool() }

// Save takes a snapshot and cuts the log. Reads and writes go on meanwhile.
func (s *Store) Save() error { return s.snapshots.save() }

// SaveSoon asks for a snapshot in the background.
func (s *Store) SaveSoon() { s.snapshots.request() }

// Stats reports figures that are kept in memory. The size on disk is
// measured after each snapshot, and about once a second between them.
func (s *Store) Stats() Stats { return s.snapshots.stats() }

// SetEverySecond chooses when a write is acknowledged: after its fsync, or, if
// on, once the kernel has it, with an fsync to follow within a second.
func (s *Store) SetEverySecond(on bool) { s.volume.fsync.everySecond.Store(on) }

// EverySecond reports whether fsyncs are deferred.
func (s *Store) EverySecond() bool { return s.volume.fsync.everySecond.Load() }

// Close finishes the writes under way, takes a snapshot and frees the directory.
func (s *Store) Close() error {
	defer s.volume.yielder.Close()
	s.volume.budget.WaitIfFull(false)
	return errors.Join(s.role.close(), s.lock.Close())
}
