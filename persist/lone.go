package persist

import (
	"context"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/weir/weir/filter"
)

// parts are what both roles work with.
type parts struct {
	db        *database
	keyspace  *filter.Keyspace
	snapshots *snapshotter
	// lossUnrecorded means that the last run may have lost writes, and that no
	// log entry says so yet. The marker of deferred fsyncs must then outlive this run.
	lossUnrecorded bool
}

// saveBeforeClose only warns of a failure. The log has every write, so all that it costs is time at the next start.
func (p *parts) saveBeforeClose() {
	if err := p.snapshots.save(); err != nil {
		p.db.logger.Warn("no snapshot at shutdown", "error", err)
	}
}

// lone is the role of a server that is in no group. It writes its own log, and expires its own keys.
type lone struct {
	*parts
	log        *logWriter
	batch      *pebble.Batch // for commit
	stopExpiry func()
}

// newLone takes writes at once, after the entry at lastIndex.
func newLone(p *parts, lastIndex uint64) *lone {
	l := &lone{parts: p, batch: p.db.newBatch(), stopExpiry: func() {}}
	l.log = startLogWriter(logEnv{
		reserve: func(size int, essential bool) error { return p.db.budget.Take(entrySpace(size, essential)) },
		commit:  l.commit,
		apply:   l.apply,
		yield:   p.db.yielder.Yield,
	}, lastIndex)
	return l
}

// settleLastRun logs what follows from the way that the last run ended.
func (l *lone) settleLastRun() error {
	if l.lossUnrecorded {
		l.db.logger.Warn("the last run deferred its fsyncs and did not stop cleanly; no filter is trusted until it is rebuilt")
		if _, err := l.keyspace.Do(&filter.DistrustAll{OutdatesExports: true}); err != nil {
			return err
		}
		l.lossUnrecorded = false
		if err := l.db.fsync.removeOldMarker(); err != nil {
			return err
		}
	}
	return l.keyspace.AbandonRebuilds()
}

// start begins taking snapshots and expiring keys, until close.
func (l *lone) start(ctx context.Context) {
	l.snapshots.start(ctx)
	l.stopExpiry = inBackground(l.keyspace.RunExpiry)
}

func (l *lone) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	return l.log.Append(entry, observe)
}

func (l *lone) commit(batch []*request) {
	for _, r := range batch {
		l.db.mustWrite(l.batch.Set(key(logPrefix, r.index), r.value, nil))
	}
	l.db.mustWrite(l.batch.Commit(pebble.Sync))
	l.batch.Reset()
}

func (l *lone) apply(batch []*request) {
	for i, r := range batch {
		if i%filter.MaxProbes == 0 {
			prefetch(l.keyspace, batch[i:min(len(batch), i+filter.MaxProbes)])
		}
		l.keyspace.Apply(r.index, r.entry, r.observe)
		l.snapshots.logGrew(entryCost(r.value))
		r.acknowledge()
	}
	l.snapshots.wake()
}

func (l *lone) snapshot() error {
	snapshot := l.keyspace.Freeze()
	if err := snapshot.Save(); err != nil {
		return err
	}
	return l.db.cutLog(logPrefix, snapshot.Index+1)
}

func (l *lone) close() error {
	l.stopExpiry()
	l.snapshots.stop()
	lastIndex := l.log.stop()
	l.saveBeforeClose()
	return l.db.close(lastIndex, l.lossUnrecorded)
}

// inBackground runs a task until stop, which waits for it and may be called again.
func inBackground(task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}
