package persist

import (
	"context"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2"
)

// Backup returns the bytes of a backup that holds every write applied so far.
// It is a snapshot alone: the logs and a group's state hold items as clients sent
// them, and stay out. Until the backup is closed, which must be before the store
// is, the disk space of that snapshot is not freed.
func (s *Store) Backup() (io.ReadCloser, error) {
	applied := s.keyspace.Index()
	stored, err := storedIndex(s.db.pebble)
	if err != nil {
		return nil, nameDamage(err)
	}
	if stored < applied { // Otherwise a backup needs no space, and works even on a full disk.
		if err := s.Save(); err != nil {
			return nil, fmt.Errorf("taking the snapshot that a backup copies: %w", err)
		}
	}
	return streamSnapshot(s.db.pebble)
}

// storedIndex is the keyspace's position in the stored snapshot, or 0 if there is none.
func storedIndex(db *pebble.DB) (uint64, error) {
	header, err := readRecord(context.Background(), db, headerPrefix)
	if header == nil {
		return 0, err
	}
	return headerIndex(header)
}

// streamSnapshot returns the stored snapshot, as it is now, in the form of a backup.
func streamSnapshot(db *pebble.DB) (io.ReadCloser, error) {
	// An iterator keeps its view when tables are excised. A Pebble snapshot does not.
	iter, err := db.NewIter(&pebble.IterOptions{UpperBound: key(logPrefix)})
	if err != nil {
		return nil, err
	}
	b := &backupStream{iter: iter}
	b.out.start()
	iter.First()
	return b, nil
}

// backupStream encodes records as its reader asks for them.
type backupStream struct {
	iter  *pebble.Iterator
	out   backupWriter
	ended bool
}

func (b *backupStream) Read(into []byte) (int, error) {
	for b.out.Len() < len(into) && !b.ended {
		if err := b.advance(); err != nil {
			return 0, nameDamage(err)
		}
	}
	return b.out.Read(into)
}

func (b *backupStream) advance() error {
	if err := b.iter.Error(); err != nil {
		return err
	}
	b.ended = !b.iter.Valid()
	if b.ended {
		b.out.end()
		return nil
	}
	value, err := b.iter.ValueAndErr()
	if err == nil {
		b.out.record(b.iter.Key(), value)
		b.iter.Next()
	}
	return err
}

func (b *backupStream) Close() error { return b.iter.Close() }
