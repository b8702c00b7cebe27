package persist

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/filter"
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
	s := newStore(options)
	if err := makeDir(s.dir.fs, s.dir.name); err != nil {
		return BackupSummary{}, err
	}
	if err := s.dir.checkVacant(); err != nil { // before the lock, which is a file
		return BackupSummary{}, err
	}
	lock, err := s.dir.lock()
	if err != nil {
		return BackupSummary{}, err
	}
	err = s.restore(ctx, r)
	return r.BackupSummary, errors.Join(err, lock.Close())
}

func (s *Store) restore(ctx context.Context, r *backupReader) error {
	if err := s.dir.checkVacant(); err != nil {
		return err
	}
	if err := s.dir.mark(restoringMark); err != nil {
		return err
	}
	err := s.dir.removeData()
	if err == nil {
		err = s.fill(ctx, r)
	}
	if err != nil {
		if s.db != nil {
			_ = s.db.Close() // it is about to be deleted
		}
		if removing := s.dir.removeData(); removing != nil {
			return errors.Join(err, removing)
		}
	}
	return errors.Join(err, s.dir.remove(restoringMark))
}

func (s *Store) fill(ctx context.Context, r *backupReader) error {
	if err := s.openForWriting(); err != nil {
		return err
	}
	t := &tables{store: s, use: forSnapshot}
	t.copyBackup(ctx, r)
	s.lastIndex = r.LastIndex + 1
	distrust := filter.Entry{Mutations: []filter.Mutation{&filter.DistrustAll{}}}
	t.set(key(logPrefix, s.lastIndex), distrust.Append(newValue(nil)))
	if err := t.ingest(); err != nil {
		return err
	}
	return s.closeAndSeal()
}

// checkVacant allows what an unfinished restore leaves, and a new volume's lost+found.
func (d directory) checkVacant() error {
	names, err := d.fs.List(d.name)
	if err != nil || slices.Contains(names, restoringMark) {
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
	return errors.Join(d.remove(sealFile), d.remove(formatFile), d.remove(deferredMark), d.remove(pebbleDir), d.remove(scratchDir))
}
