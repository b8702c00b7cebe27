package follow

import (
	"bytes"
	"context"
	"sync"

	"github.com/weir/weir/source/sql"
)

const (
	// A long transaction's keys are delivered whenever this many bytes of them are waiting.
	deliverySize = 256 << 10
	// The stream is not read while this many bytes are waiting.
	maxBacklogSize = 4 << 20
	// itemOverhead is what an item costs beside its bytes.
	itemOverhead = 24
)

// A backlog passes keys from the goroutine that reads the stream to the one that delivers
// them. Whatever arrives during one delivery makes the next, and so shares one fsync.
type backlog struct {
	mu      sync.Mutex
	waiting batch

	due     chan struct{} // there is something to deliver
	emptied chan struct{}
}

// A batch holds each table's keys, up to a position in the stream and perhaps beyond it.
type batch struct {
	tables   []keys
	size     int
	position uint64
}

// A spelling adds the other readings of a key, as a scan of its column does.
type spelling interface {
	AddForms(out sql.FormAdder, value []byte)
}

// keys are one table's part of a batch.
type keys struct {
	items        [][]byte
	buffer       []byte // holds the items' bytes
	transactions []uint64
}

func (k *keys) add(item []byte) {
	start := len(k.buffer)
	k.buffer = append(k.buffer, item...)
	k.items = append(k.items, k.buffer[start:len(k.buffer):len(k.buffer)])
}

// AddForm implements sql.FormAdder.
func (k *keys) AddForm(form, value []byte) {
	if !bytes.Equal(form, value) {
		k.add(form)
	}
}

func newBacklog(tables int, position uint64) *backlog {
	return &backlog{
		waiting: batch{tables: make([]keys, tables), position: position},
		due:     make(chan struct{}, 1), emptied: make(chan struct{}, 1),
	}
}

// add takes a row's key in all its spellings. It waits while the backlog is full.
func (b *backlog) add(ctx context.Context, t *Table, transaction uint64, value []byte, spelling spelling) error {
	b.mu.Lock()
	k := &b.waiting.tables[t.number]
	k.add(value)
	spelling.AddForms(k, value)
	if n := len(k.transactions); n == 0 || k.transactions[n-1] != transaction {
		k.transactions = append(k.transactions, transaction)
	}
	b.waiting.size += len(value) + itemOverhead
	size := b.waiting.size
	b.mu.Unlock()
	if size >= deliverySize {
		signal(b.due)
	}
	if size < maxBacklogSize {
		return nil
	}
	select {
	case <-b.emptied:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// reach records that the keys of every commit up to a position have been added.
func (b *backlog) reach(position uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if position > b.waiting.position {
		b.waiting.position = position
		signal(b.due)
	}
}

func (b *backlog) take() batch {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.waiting
	b.waiting = batch{tables: make([]keys, len(taken.tables)), position: taken.position}
	signal(b.emptied)
	return taken
}

// signal leaves a token in a channel that has room for one, unless one is there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
