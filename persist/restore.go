package persist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist/disk"
)

// Restore makes a data directory from a backup. No filter in it is trusted, as
// the database that it guards has moved on.
//
// The directory is marked first and unmarked last, and does not open in between.
func Restore(ctx context.Context, backup io.Reader, options Options) (BackupSummary, error) {
	r, err := newBackupReader(backup)
	if err != nil {
		return BackupSummary{}, err
	}
	v := newVolume(options)
	defer v.yielder.Close()
	if err := disk.MakeDir(v.dir.fs, v.dir.name); err != nil {
		return BackupSummary{}, err
	}
	if err := v.dir.checkVacant(); err != nil { // before the lock, which is a file
		return BackupSummary{}, err
	}
	lock, err := v.dir.lock()
	if err != nil {
		return BackupSummary{}, err
	}
	err = restoreLocked(ctx, v, r)
	return r.BackupSummary, errors.Join(err, lock.Close())
}

func restoreLocked(ctx context.Context, v *volume, r *backupReader) error {
	if err := v.dir.checkVacant(); err != nil {
		return err
	}
	if err := v.dir.createMarker(restoringMarker); err != nil {
		return err
	}
	err := v.dir.removeData()
	if err == nil {
		err = writeBackup(ctx, v, r)
	}
	if err != nil {
		if removing := v.dir.removeData(); removing != nil {
			return errors.Join(err, removing)
		}
	}
	return errors.Join(err, v.dir.remove(restoringMarker))
}

// writeBackup stores a backup's records, and after them a log entry that ends the trust in every filter.
func writeBackup(ctx context.Context, v *volume, r *backupReader) error {
	db, err := openDatabase(v, disk.Gap{})
	if err != nil {
		return err
	}
	t := db.newTables(disk.ForSnapshot)
	t.copyBackup(ctx, r)
	lastIndex := r.LastIndex + 1
	distrust := filter.Entry{Mutations: []filter.Mutation{&filter.DistrustAll{OutdatesExports: true}}}
	t.set(key(logPrefix, lastIndex), distrust.Append(newValue(nil)))
	if err := t.ingest(); err != nil {
		_ = db.pebble.Close() // It is about to be deleted.
		return err
	}
	return db.close(lastIndex, false)
}

// checkVacant allows what an unfinished restore leaves, and a new volume's lost+found.
func (d directory) checkVacant() error {
	names, err := d.fs.List(d.name)
	if err != nil || slices.Contains(names, restoringMarker) {
		return err
	}
	for _, name := range slices.Sorted(slices.Values(names)) {
		if name != lockFile && name != "lost+found" {
			return fmt.Errorf("%s is not empty (it holds %s); restore into a new directory", d.name, name)
		}
	}
	return nil
}

func (d directory) removeData() error {
	return errors.Join(d.remove(cleanStopFile), d.remove(formatFile), d.remove(deferredMarker), d.remove(pebbleDir), d.remove(scratchDir))
}
