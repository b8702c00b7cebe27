package persist

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func (s *Store) pebbleOptions(fs vfs.FS) *pebble.Options {
	options := &pebble.Options{
		FS:     fs,
		Logger: pebbleLogger{s.logger},
		// Older formats open a log with a damaged middle as if it ended there.
		FormatMajorVersion:          pebble.FormatValueSeparation,
		MemTableSize:                uint64(min(s.room.unit(), 8<<20)),
		MemTableStopWritesThreshold: 4,
		// A snapshot's pages shadow the last one's, which stay on disk until they are compacted.
		L0CompactionThreshold: 2,
		// Writes must not wait for a compaction that has no room.
		L0StopWritesThreshold: math.MaxInt32,
		// Filters are read once, at start.
		CacheSize: 1 << 20,
		EventListener: &pebble.EventListener{BackgroundError: func(err error) {
			if !errors.Is(err, ErrDiskFull) && !errors.Is(err, pebble.ErrCancelledCompaction) {
				s.logger.Error("storage", "error", err)
				time.Sleep(recheckTime) // Pebble tries again at once
			}
		}},
	}
	for level := range options.TargetFileSizes {
		options.TargetFileSizes[level] = s.room.unit()
	}
	// Filter bits are random, and the log is soon deleted.
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.EnsureDefaults()
	return options
}

// openForReading returns no database if the directory is new.
func (s *Store) openForReading() (*pebble.DB, error) {
	hasFormat, formatErr := s.dir.has(formatFile)
	hasPebble, pebbleErr := s.dir.has(pebbleDir)
	if err := errors.Join(formatErr, pebbleErr); err != nil {
		return nil, err
	}
	if !hasPebble && hasFormat {
		return nil, damaged("%s is missing", pebbleDir)
	} else if !hasPebble {
		return nil, nil
	}
	fs, err := s.fs.mendedView()
	if err != nil {
		return nil, err
	}
	options := s.pebbleOptions(fs)
	options.ReadOnly = true
	options.EventListener.DataCorruption = func(pebble.DataCorruptionInfo) {} // the read fails as well
	db, err := pebble.Open(s.dir.path(pebbleDir), options)
	switch {
	case !errors.Is(err, pebble.ErrDBDoesNotExist):
		return db, err
	case hasFormat:
		return nil, damaged("the manifest's marker is missing from %s", pebbleDir)
	default:
		return nil, nil // the first start was cut short
	}
}

// nameDamage adds the file to an error that a checksum raised.
func nameDamage(err error) error {
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return damaged("%s: %w", info.Path, err)
	}
	return err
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
