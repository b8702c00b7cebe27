package persist

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/persist/disk"
)

// A database is Pebble, open for writing.
type database struct {
	*volume
	pebble  *pebble.DB
	options *pebble.Options
}

// openDatabase makes the first changes to a locked directory, and ends the log at its gap.
func openDatabase(v *volume, gap disk.Gap) (*database, error) {
	// Emptying scratch frees the last run's ballast, which makes space for the rest.
	if err := errors.Join(v.dir.fs.RemoveAll(v.dir.path(scratchDir)), v.dir.makeDir(scratchDir)); err != nil {
		return nil, err
	}
	if err := v.budget.Take(0, disk.ForEssentials); err != nil {
		return nil, err
	}
	if err := errors.Join(v.dir.remove(cleanStopFile), v.dir.makeDir(pebbleDir)); err != nil {
		return nil, err
	}
	if err := gap.Truncate(v.pebbleFS, v.dir.path(scratchDir, "log")); err != nil {
		return nil, err
	}
	options := v.pebbleOptions(v.pebbleFS)
	opened, err := pebble.Open(v.dir.path(pebbleDir), options)
	if err != nil {
		return nil, err
	}
	db := &database{v, opened, options}
	if err := db.recordFormat(); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return db, nil
}

// recordFormat finishes a new directory.
func (db *database) recordFormat() error {
	if recorded, err := db.dir.has(formatFile); recorded || err != nil {
		return err
	}
	// Pebble writes its first log file in an old format, in which damage passes for the end. This starts another.
	if err := db.pebble.Flush(); err != nil {
		return err
	}
	return db.dir.write(formatFile, fmt.Appendf(nil, formatText, formatVersion))
}

func (db *database) newBatch() *pebble.Batch {
	return db.pebble.NewBatch(pebble.WithMaxRetainedSizeBytes(maxBatchSize))
}

// mustWrite ends the process if a write to the log has failed.
func (db *database) mustWrite(err error) {
	if err != nil {
		disk.Fatalf(db.logger, "writing the log: %v", err)
	}
}

// cutLog deletes the entries before keep. Unlike a range deletion, it frees their space at once.
func (db *database) cutLog(prefix byte, keep uint64) error {
	// Otherwise their memtable is flushed later, and the space comes back only then.
	if err := db.pebble.Flush(); err != nil {
		return err
	}
	return db.excise(key(prefix), key(prefix, keep))
}

func (db *database) excise(start, end []byte) error {
	return db.pebble.Excise(context.Background(), pebble.KeyRange{Start: start, End: end})
}

// close closes Pebble and records a clean stop, with the stored data at lastIndex.
// Closing syncs the log, so the marker of deferred fsyncs goes, unless keepMarker is set.
func (db *database) close(lastIndex uint64, keepMarker bool) error {
	if err := db.pebble.Close(); err != nil {
		return err
	}
	if !keepMarker {
		if err := db.dir.remove(deferredMarker); err != nil {
			return err
		}
	}
	if err := db.budget.Take(0, disk.ForEssentials); err != nil {
		return fmt.Errorf("every write is stored, but the clean stop is not recorded: %w", err)
	}
	return db.dir.writeCleanStop(lastIndex)
}
