package persist

import (
	"sync"

	"github.com/weir/weir/filter"
)

const (
	maxBatchEntries = 1024
	maxBatchSize    = 4 << 20
)

// logEnv is all that a logWriter needs from outside.
type logEnv struct {
	// reserve claims disk space for an entry, or refuses the entry.
	reserve func(size int, essential bool) error
	// commit makes a batch durable, with one fsync. It does not return from a failure.
	commit func(batch []*request)
	// apply applies a durable batch in order, and acknowledges each request in it.
	apply func(batch []*request)
	// yield lets other goroutines run.
	yield func()
}

// A logWriter is a lone server's write path. It has three stages, which overlap:
//
//  1. Each caller encodes its entry, queues it and waits.
//  2. One goroutine takes all that is queued, numbers it, and commits it with one
//     fsync. The entries are now durable.
//  3. Another applies them in order, and wakes each caller. They are now visible.
//
// So nobody is ever answered on the strength of bits that a crash could take
// away. Applying first would save a step, but an add that answered 0 because of
// another's unsynced add would then need to wait for it all the same.
type logWriter struct {
	env       logEnv
	lastIndex uint64 // belongs to the second stage until stop
	stages    sync.WaitGroup

	mu      sync.RWMutex // held to send to queue, and exclusively to close it
	queue   chan *request
	stopped bool
}

// A request is an entry on its way through the stages.
type request struct {
	entry   *filter.Entry
	observe func(*filter.Tx)
	value   []byte // the entry as it is stored
	index   uint64
	done    chan struct{}
}

// acknowledge wakes the caller, who then owns the request again.
func (r *request) acknowledge() { r.done <- struct{}{} }

var requests = sync.Pool{New: func() any { return &request{done: make(chan struct{}, 1)} }}

// startLogWriter continues a log that ends at lastIndex.
func startLogWriter(env logEnv, lastIndex uint64) *logWriter {
	w := &logWriter{env: env, lastIndex: lastIndex, queue: make(chan *request, maxBatchEntries)}
	durable := make(chan []*request, 1)
	w.stages.Go(func() { w.commitBatches(durable) })
	w.stages.Go(func() {
		for batch := range durable {
			env.apply(batch)
		}
	})
	return w
}

// Append implements [filter.Appender].
func (w *logWriter) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	r := requests.Get().(*request)
	r.entry, r.observe, r.value = entry, observe, entry.Append(newValue(r.value))
	err := w.env.reserve(len(r.value), entry.Essential())
	if err == nil {
		err = w.enqueue(r)
	}
	if err == nil {
		<-r.done
	}
	r.entry, r.observe = nil, nil
	if cap(r.value) <= maxBatchSize {
		requests.Put(r)
	}
	return err
}

func (w *logWriter) enqueue(r *request) error {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.stopped {
		return ErrClosed
	}
	w.queue <- r
	return nil
}

// stop finishes the queued entries, refuses later ones, and returns where the log ends.
// It may be called again.
func (w *logWriter) stop() (lastIndex uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.stopped {
		w.stopped = true
		close(w.queue)
		w.stages.Wait()
	}
	return w.lastIndex
}

func (w *logWriter) commitBatches(durable chan<- []*request) {
	defer close(durable)
	for first := range w.queue {
		w.letOthersQueue()
		batch, size := make([]*request, 0, 1+len(w.queue)), 0
		for r := first; r != nil; r = w.nextInBatch(len(batch), size) {
			w.lastIndex++
			r.index = w.lastIndex
			batch, size = append(batch, r), size+len(r.value)
		}
		w.env.commit(batch)
		durable <- batch
	}
}

// letOthersQueue lets connections whose requests have arrived join the
// next fsync, which costs as much as twenty of those requests.
func (w *logWriter) letOthersQueue() {
	const maxRounds = 4
	for round, queued := 0, -1; round < maxRounds && len(w.queue) > queued; round++ {
		queued = len(w.queue)
		w.env.yield()
	}
}

// nextInBatch returns nil if the batch is full, or if no request is waiting.
func (w *logWriter) nextInBatch(entries, size int) *request {
	if entries >= maxBatchEntries || size >= maxBatchSize {
		return nil
	}
	select {
	case r := <-w.queue:
		return r
	default:
		return nil
	}
}
