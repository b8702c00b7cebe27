package persist

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/persist/disk"
)

// MaxOpenFiles is how many descriptors to keep free for a store. Pebble caches
// tables in half of them. The rest are for its log and manifest, tables being
// written or read through, and rebuilds' spools.
const MaxOpenFiles = 128

func (v *volume) pebbleOptions(fs vfs.FS) *pebble.Options {
	options := &pebble.Options{
		FS:     fs,
		Logger: pebbleLogger{v.logger},
		// Older formats open a log with a damaged middle as if it ended there.
		FormatMajorVersion:          pebble.FormatValueSeparation,
		MemTableSize:                uint64(min(v.budget.Unit(), 8<<20)),
		MemTableStopWritesThreshold: 4,
		// A snapshot's pages shadow the last one's, which stay on disk until they are compacted.
		L0CompactionThreshold: 2,
		// Writes must not wait for a compaction that has no disk space.
		L0StopWritesThreshold: math.MaxInt32,
		// Filters are read once, at start.
		CacheSize:    1 << 20,
		MaxOpenFiles: MaxOpenFiles / 2,
		EventListener: &pebble.EventListener{BackgroundError: func(err error) {
			if !errors.Is(err, ErrDiskFull) && !errors.Is(err, pebble.ErrCancelledCompaction) {
				v.logger.Error("storage", "error", err)
				time.Sleep(disk.RetryInterval) // Pebble tries again at once
			}
		}},
	}
	options.Experimental.FileCacheShards = 1 // Each shard would keep a table open, and by default each core has one.
	for level := range options.TargetFileSizes {
		options.TargetFileSizes[level] = v.budget.Unit()
		options.Levels[level].BlockSize = 32 << 10 // Tables are read from end to end, and each block costs a system call.
	}
	// Filter bits are random, and the log is soon deleted.
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.EnsureDefaults()
	return options
}

// openForReading returns no database if the directory is new. It notes in found whether writes may have been lost.
func (v *volume) openForReading(found *recovered) (*pebble.DB, error) {
	hasFormat, formatErr := v.dir.has(formatFile)
	hasPebble, pebbleErr := v.dir.has(pebbleDir)
	if err := errors.Join(formatErr, pebbleErr); err != nil {
		return nil, err
	}
	if !hasPebble && hasFormat {
		return nil, damaged("%s is missing", pebbleDir)
	} else if !hasPebble {
		return nil, nil
	}
	var err error
	found.mayHaveLostWrites, err = v.dir.has(deferredMarker)
	if found.mayHaveLostWrites {
		found.gap, err = disk.FindGap(v.pebbleFS, v.dir.path(pebbleDir))
	}
	if err != nil {
		return nil, err
	}
	options := v.pebbleOptions(found.gap.Hide(v.pebbleFS))
	options.ReadOnly = true
	options.EventListener.DataCorruption = func(pebble.DataCorruptionInfo) {} // the read fails as well
	db, err := pebble.Open(v.dir.path(pebbleDir), options)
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
	disk.Fatalf(l.Logger, format, args...)
}
