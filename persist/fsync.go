package persist

import (
	"sync"
	"sync/atomic"
)

// fsyncPolicy decides whether the log's fsyncs are deferred, and keeps the marker
// file that tells the next start so. The marker is durable before any fsync is
// deferred, and stays until a clean stop. A start that finds it knows that a
// power cut may have taken acknowledged writes.
type fsyncPolicy struct {
	dir         directory
	everySecond atomic.Bool
	mu          sync.Mutex  // held to create or remove the marker
	hasDeferred atomic.Bool // whether this run has created the marker
}

// mayDefer is asked before each fsync of the log. The log's own goroutine creates
// the marker, so whoever changes the setting does not wait for the disk.
func (p *fsyncPolicy) mayDefer() bool {
	if !p.everySecond.Load() {
		return false
	}
	if p.hasDeferred.Load() {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.dir.createMarker(deferredMarker) // Without it the fsync is not deferred, which costs only time.
	p.hasDeferred.Store(err == nil)
	return err == nil
}

// removeOldMarker follows the log entry that records an earlier run's possible loss.
// The marker stays if this run needs it too.
func (p *fsyncPolicy) removeOldMarker() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.hasDeferred.Load() {
		return nil
	}
	return p.dir.remove(deferredMarker)
}
