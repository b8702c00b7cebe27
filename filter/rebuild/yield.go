package rebuild

import (
	"os"
	"runtime"
	"sync"
)

// yield lets clients run, if jobs could be taking every core.
func (js *Jobs) yield() {
	if js.count() >= runtime.GOMAXPROCS(0) {
		js.yielder.yield()
	}
}

// A yielder gives way to goroutines whose sockets are ready. After
// runtime.Gosched the scheduler resumes the caller without polling the network,
// so requests wait up to 10 ms, and the shortest sleep takes 1 ms. Waiting on a
// pipe makes it poll, and takes microseconds.
type yielder struct {
	once           sync.Once
	reader, writer *os.File
}

func (y *yielder) yield() {
	y.once.Do(func() { y.reader, y.writer, _ = os.Pipe() })
	// Without a pipe both calls fail at once, which costs only latency.
	go func() { _, _ = y.writer.Write([]byte{0}) }()
	_, _ = y.reader.Read(make([]byte, 1))
}

func (y *yielder) close() {
	y.once.Do(func() {})
	_, _ = y.reader.Close(), y.writer.Close()
}
