package persist

import (
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
)

// The write path has three stages, which overlap:
//
//  1. Each caller encodes its entry, queues it and waits.
//  2. The writer takes all that is queued, numbers it, and commits it with one
//     fsync. The entries are now durable.
//  3. The applier applies them in order, and wakes each caller. They are now visible.
//
// So nobody is ever answered on the strength of bits that a crash could take
// away. Applying first would save a step, but an add that answered 0 because of
// another's unsynced add would then need to wait for it all the same.

const (
	maxGroupEntries = 1024
	maxGroupSize    = 4 << 20
	// entryOverhead is an entry's cost beside its bytes: Pebble's key, and the time to replay it.
	entryOverhead = 128
)

type request struct {
	entry   *filter.Entry
	observe func(*filter.Tx)
	value   []byte
	index   uint64
	done    chan struct{}
}

var requests = sync.Pool{New: func() any { return &request{done: make(chan struct{}, 1)} }}

// Append implements [filter.Log].
func (s *Store) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	r := requests.Get().(*request)
	r.entry, r.observe, r.value = entry, observe, entry.Append(newValue(r.value))
	err := s.room.takeEntry(len(r.value), entry.Essential())
	if err == nil {
		err = s.enqueue(r)
	}
	if err == nil {
		<-r.done
	}
	if r.entry, r.observe = nil, nil; cap(r.value) <= maxGroupSize {
		requests.Put(r)
	}
	return err
}

func (s *Store) enqueue(r *request) error {
	s.admission.RLock()
	defer s.admission.RUnlock()
	if !s.admitting {
		return ErrClosed
	}
	s.queue <- r
	return nil
}

func (s *Store) startWriting() {
	durable := make(chan []*request, 1)
	s.writing.Go(func() { s.write(durable) })
	s.writing.Go(func() { s.apply(durable) })
	s.admission.Lock()
	defer s.admission.Unlock()
	s.admitting = true
}

// stopWriting reports whether writing had started.
func (s *Store) stopWriting() bool {
	s.admission.Lock()
	defer s.admission.Unlock()
	started := s.admitting
	if s.admitting = false; started {
		close(s.queue)
		s.writing.Wait()
	}
	return started
}

func (s *Store) write(durable chan<- []*request) {
	defer close(durable)
	batch := s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(maxGroupSize))
	for first := range s.queue {
		s.gather()
		group := make([]*request, 0, 1+len(s.queue))
		for r := first; r != nil; r = s.nextInGroup(len(group), batch.Len()) {
			s.lastIndex++
			r.index, group = s.lastIndex, append(group, r)
			s.must(batch.Set(key(logPrefix, r.index), r.value, nil))
		}
		s.must(batch.Commit(pebble.Sync))
		batch.Reset()
		durable <- group
	}
}

// gather lets connections whose requests have arrived join the next fsync, which costs as much as twenty of them.
func (s *Store) gather() {
	const mostRounds = 4
	for round, queued := 0, -1; round < mostRounds && len(s.queue) > queued; round++ {
		queued = len(s.queue)
		s.yielder.Yield()
	}
}

func (s *Store) nextInGroup(entries, size int) *request {
	if entries >= maxGroupEntries || size >= maxGroupSize {
		return nil
	}
	select {
	case r := <-s.queue:
		return r
	default:
		return nil
	}
}

// After a failed commit nobody knows what the log holds, until it is read again.
func (s *Store) must(err error) {
	if err != nil {
		s.fs.fatal("writing the log: %v", err)
	}
}

func (s *Store) apply(durable <-chan []*request) {
	for group := range durable {
		for i, r := range group {
			if i%filter.MaxProbes == 0 {
				s.prefetch(group[i:min(len(group), i+filter.MaxProbes)])
			}
			s.keyspace.Apply(r.index, r.entry, r.observe)
			s.logSize.Add(int64(len(r.value)) + entryOverhead)
			r.done <- struct{}{}
		}
		s.snapshots.wake()
	}
}
