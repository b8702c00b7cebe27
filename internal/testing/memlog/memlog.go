// Package memlog gives a test a keyspace whose log stores nothing.
package memlog

import (
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/filter"
)

// Keyspace returns an empty keyspace that applies each entry at once. It cannot take a snapshot or a spool.
func Keyspace(t *testing.T) *filter.Keyspace {
	l := &log{}
	l.keyspace = filter.New(l, 1<<30, time.Now)
	t.Cleanup(l.keyspace.Close)
	return l.keyspace
}

type log struct {
	filter.Log
	keyspace *filter.Keyspace
	mu       sync.Mutex
	index    uint64
}

func (l *log) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.index++
	l.keyspace.Apply(l.index, entry, observe)
	return nil
}
