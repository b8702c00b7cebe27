// Package yield lets long work give way to goroutines whose sockets are ready.
//
// After runtime.Gosched the scheduler resumes the caller without polling the
// network, so requests wait up to 10 ms, and the shortest sleep takes 1 ms.
// Waiting on a pipe makes it poll, and takes microseconds.
package yield

import (
	"os"
	"runtime"
	"sync"
)

// Yielder holds the pipe. Its zero value is ready, and it is safe for concurrent use.
type Yielder struct {
	once           sync.Once
	reader, writer *os.File
}

// Yield returns once all that could run has had a turn.
func (y *Yielder) Yield() {
	y.once.Do(func() { y.reader, y.writer, _ = os.Pipe() })
	// Without a pipe both calls fail at once, which costs only latency.
	go func() { _, _ = y.writer.Write([]byte{0}) }()
	_, _ = y.reader.Read(make([]byte, 1))
	runtime.Gosched() // to those that the same poll woke
}

// YieldIfCrowded yields if that many long tasks could be taking every core.
func (y *Yielder) YieldIfCrowded(tasks int) {
	if tasks >= runtime.GOMAXPROCS(0) {
		y.Yield()
	}
}

// Close frees the pipe. Yield then does nothing.
func (y *Yielder) Close() {
	y.once.Do(func() {})
	_, _ = y.reader.Close(), y.writer.Close()
}
