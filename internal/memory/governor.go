package memory

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// Garbage may reach garbagePercent of the live heap, plus slack. Go's own
	// rule is 100%, which would double the cost of filters that live on the heap.
	// What is allocated during a collection, and the runtime's tables, add as much again.
	garbagePercent = 5
	slack          = 24 << 20
	// The runtime scales its least heap by the percentage too.
	leastHeap = 4 << 20

	// A process that allocates less than quietSize in a watchInterval is quiet.
	quietSize     = 1 << 20
	watchInterval = time.Second
)

// Filters says how many bytes the filters count for, in all and on the Go heap.
type Filters interface {
	UsedMemory() int64
	UsedHeap() int64
}

// Govern keeps the process's memory close to what it uses, until ctx ends. Run one
// in a process. It leaves the collector to an operator who has set GOGC or GOMEMLIMIT.
//
// Until loaded is closed, garbage may borrow the memory that the filters count for and need only
// during a snapshot. Otherwise a start with a million filters would go through them all thirty times.
func Govern(ctx context.Context, filters Filters, loaded <-chan struct{}) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	pace(ctx, func() int64 { return allowance(filters, loaded) }, 0)
	select {
	case <-ctx.Done():
		return
	case <-loaded:
		release(ctx, filters)
	}
	var w watch
	for ticks := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if w.releaseDue(filters.UsedMemory(), readMetrics("/gc/heap/allocs:bytes")) {
				release(ctx, filters)
			}
		}
	}
}

// release gives the heap's free memory back to the system. FreeOSMemory keeps its core throughout,
// for over 100 ms a gigabyte. So on a single core it gets only what the runtime's slower scavenger leaves.
func release(ctx context.Context, filters Filters) {
	if runtime.GOMAXPROCS(0) == 1 {
		awaitScavenger(ctx, filters)
	}
	debug.FreeOSMemory()
}

// awaitScavenger waits until little is free, the scavenger stops, or new filters need the memory.
func awaitScavenger(ctx context.Context, filters Filters) {
	free := func() int64 { return readMetrics("/memory/classes/heap/free:bytes") }
	runtime.GC()
	if free() <= 2*slack {
		return
	}
	runtime.GC() // The scavenger passes over memory that was in use at the last collection.

	const patience = 5 * watchInterval // Other garbage hides its progress for a while.
	used, least, leastAt := filters.UsedMemory(), free(), time.Now()
	for least > slack && time.Since(leastAt) < patience && filters.UsedMemory() < used+slack {
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchInterval):
		}
		if left := free(); left < least-quietSize {
			least, leastAt = left, time.Now()
		}
	}
}

// allowance is the size that the heap may reach by borrowing.
func allowance(filters Filters, loaded <-chan struct{}) int64 {
	select {
	case <-loaded:
		return 0
	default:
		return filters.UsedHeap() * (100 + garbagePercent) / 100
	}
}

// pace sets the collector's percentage now, and again after each collection.
func pace(ctx context.Context, allowance func() int64, previous int) {
	if ctx.Err() != nil {
		return
	}
	allowed := allowance() // first, as it may wait for a long entry
	live := readMetrics("/gc/heap/live:bytes", "/gc/scan/stack:bytes", "/gc/scan/globals:bytes")
	percent := percentFor(live, allowed)
	if percent != previous { // setting it stops the world
		debug.SetGCPercent(percent)
	}
	// An object with a pointer is never batched with others, so the next collection frees it.
	runtime.AddCleanup(new(*byte), func(percent int) { pace(ctx, allowance, percent) }, percent)
}

// percentFor lends at most the live heap's size, as the percentage goes on to apply to a larger heap.
func percentFor(live, allowed int64) int {
	borrowed := min(max(0, allowed-live), live)
	return garbagePercent + int(100*(slack+borrowed)/max(live, leastHeap))
}

// readMetrics returns the sum of the runtime's counts of those names.
func readMetrics(names ...string) (sum int64) {
	for _, name := range names {
		sample := []metrics.Sample{{Name: name}}
		metrics.Read(sample)
		sum += int64(sample[0].Value.Uint64())
	}
	return sum
}

// watch finds the moments to give memory back. The runtime collects when the
// heap grows, so it would sit for minutes on what a flush or a burst has left.
type watch struct {
	mostUsed           int64 // since the last release
	allocated          int64 // in all, at the last look
	allocatedAtRelease int64
	busy               bool // at some look since the last release
}

func (w *watch) releaseDue(used, allocated int64) bool {
	w.mostUsed = max(w.mostUsed, used)
	quiet := allocated-w.allocated < quietSize
	w.allocated, w.busy = allocated, w.busy || !quiet
	shrank := w.mostUsed-used > used*garbagePercent/100+slack
	burstEnded := w.busy && quiet && allocated-w.allocatedAtRelease > slack
	if !shrank && !burstEnded {
		return false
	}
	w.mostUsed, w.allocatedAtRelease, w.busy = used, allocated, false
	return true
}
