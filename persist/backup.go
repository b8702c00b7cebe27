package persist

import (
	"io"

	"github.com/cockroachdb/pebble/v2"
)

// Backup returns the bytes of a backup that holds every write applied so
// far. Until it is closed, which must be before the store is, the disk space of
// that state is not freed.
func (s *Store) Backup() (io.ReadCloser, error) {
	if s.member != nil { // a backup holds nothing of a group, not even its log
		if err := s.Save(); err != nil {
			return nil, err
		}
	}
	return s.stored()
}

func (s *Store) stored() (io.ReadCloser, error) {
	// An iterator keeps its view when the log is excised. A Pebble snapshot does not.
	iter, err := s.db.NewIter(&pebble.IterOptions{UpperBound: key(groupPrefix)})
	if err != nil {
		return nil, err
	}
	b := &backup{iter: iter}
	b.out.start()
	iter.First()
	return b, nil
}

type backup struct {
	iter  *pebble.Iterator
	out   backupWriter
	ended bool
}

func (b *backup) Read(into []byte) (int, error) {
	for b.out.Len() < len(into) && !b.ended {
		if err := b.advance(); err != nil {
			return 0, nameDamage(err)
		}
	}
	return b.out.Read(into)
}

func (b *backup) advance() error {
	if err := b.iter.Error(); err != nil {
		return err
	}
	if b.ended = !b.iter.Valid(); b.ended {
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

func (b *backup) Close() error { return b.iter.Close() }
