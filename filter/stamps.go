package filter

import (
	"sync"
	"time"
)

// stamps tracks the times of the entries on their way through the log. One
// stamped before a filter's deadline can still put it off, so until it has
// applied, a reader must not take that filter for expired.
type stamps struct {
	mu       sync.Mutex
	inFlight int
	since    int64 // no entry in flight is older
}

func (s *stamps) take(clock func() time.Time) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := clock().UnixMilli()
	if s.inFlight++; s.inFlight == 1 {
		s.since = now
	}
	return now
}

func (s *stamps) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight--
}

// settled is the latest time, up to now, before which no entry is still to apply.
func (s *stamps) settled(now int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inFlight > 0 {
		return min(now, s.since)
	}
	return now
}
