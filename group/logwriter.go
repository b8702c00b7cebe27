package group

import (
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/group/raftlog"
	"github.com/weir/weir/internal/codec"
)

// A logJob is one of Raft's writes, or else a request to sync all before it.
type logJob struct {
	write    *raftpb.Message
	snapshot *receivedSnapshot // if the write installs one
	synced   chan struct{}
}

// logBatch changes the log and the node's own record together. Commit makes that durable.
type logBatch interface {
	raftlog.Batch
	SetSelf(record []byte)
	Commit()
}

// The logWriter stores what Raft asks, with one fsync for all that is waiting.
// Raft goes on meanwhile, so a slow disk holds up neither heartbeats nor lookups.
type logWriter struct {
	batch     logBatch
	entries   *raftlog.Writer
	install   func(*receivedSnapshot) error
	onDurable func([]logJob)

	self      selfRecord
	pending   []logJob
	needsSync bool // before the pending jobs may be answered
}

func newLogWriter(batch logBatch, self selfRecord, last uint64, install func(*receivedSnapshot) error, onDurable func([]logJob)) *logWriter {
	return &logWriter{batch: batch, entries: raftlog.NewWriter(batch, last), self: self, install: install, onDurable: onDurable}
}

func (w *logWriter) write(jobs []logJob) error {
	for _, job := range jobs {
		if err := w.add(job); err != nil {
			return err
		}
	}
	w.flush()
	return nil
}

func (w *logWriter) add(job logJob) error {
	m := job.write
	if m.GetTerm() != 0 && (m.GetTerm() != w.self.term || m.GetVote() != w.self.vote) {
		w.self.term, w.self.vote = m.GetTerm(), m.GetVote()
		w.needsSync = true
	}
	if job.snapshot != nil {
		// The term is stored before the snapshot and the commit after it, so that a crash between them leaves a sound log.
		w.flush()
		if err := w.install(job.snapshot); err != nil {
			return err
		}
		w.entries = raftlog.NewWriter(w.batch, job.snapshot.state.index)
	}
	w.entries.Append(m.GetEntries())
	// A new commit index alone is not worth a sync, as a restart learns it again.
	w.self.commit = max(w.self.commit, m.GetCommit())
	w.needsSync = w.needsSync || len(m.GetEntries()) > 0 || job.synced != nil
	w.pending = append(w.pending, job)
	return nil
}

func (w *logWriter) flush() {
	if w.needsSync {
		w.saveSelf()
	}
	w.onDurable(w.pending)
	clear(w.pending)
	w.pending = w.pending[:0]
}

// saveSelf makes the node's own record durable, with the rest of the batch.
func (w *logWriter) saveSelf() {
	w.batch.SetSelf(codec.Append(nil, w.self.code))
	w.batch.Commit()
	w.needsSync = false
}
