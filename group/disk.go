package group

import (
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/persist"
)

// self is the node's own record.
type self struct {
	identity
	term, vote, commit uint64
}

type identity struct {
	group, id uint64
	sidecar   bool
	bornEmpty bool   // it started its group without any filter
	boot      uint64 // grows with each start
}

func (s *self) code(c *codec.Codec) {
	c.Word(&s.group)
	c.Word(&s.id)
	c.Flags(&s.sidecar, &s.bornEmpty)
	codec.Int(c, &s.boot)
	codec.Int(c, &s.term)
	c.Word(&s.vote)
	codec.Int(c, &s.commit)
}

// A diskJob is one of Raft's writes, or else a request to sync all before it.
type diskJob struct {
	write    *raftpb.Message
	snapshot *arrival
	synced   chan struct{}
}

// A scribe writes what Raft asks, one fsync for all that is waiting. Raft goes
// on meanwhile, so a slow disk holds up neither heartbeats nor lookups.
type scribe struct {
	*Group
	batch  persist.Batch
	self   self
	last   uint64 // of the log, with the batch
	dirty  bool   // something must be synced before the next reply
	jobs   []diskJob
	buffer []byte
}

func (s *scribe) run() {
	for jobs := range s.toDisk.drain(s.ctx) {
		for _, job := range jobs {
			if err := s.add(job); err != nil {
				s.fail(err)
				return
			}
		}
		s.finish()
	}
}

func (s *scribe) add(job diskJob) error {
	m := job.write
	if m.GetTerm() != 0 && (m.GetTerm() != s.self.term || m.GetVote() != s.self.vote) {
		s.self.term, s.self.vote, s.dirty = m.GetTerm(), m.GetVote(), true
	}
	if job.snapshot != nil {
		// The term goes first and the commit after, so that a crash between them leaves a sound log.
		s.finish()
		if err := s.install(job.snapshot); err != nil {
			return err
		}
		s.last = job.snapshot.state.index
	}
	if entries := m.GetEntries(); len(entries) > 0 {
		for _, entry := range entries {
			s.storeEntry(entry)
		}
		last := entries[len(entries)-1].GetIndex()
		for stale := last + 1; stale <= s.last; stale++ {
			s.batch.DeleteEntry(stale)
		}
		s.last, s.dirty = last, true
	}
	// A new commit position alone is not worth a write: a restart learns it again.
	s.self.commit = max(s.self.commit, m.GetCommit())
	s.jobs, s.dirty = append(s.jobs, job), s.dirty || job.synced != nil
	return nil
}

func (s *scribe) storeEntry(entry *raftpb.Entry) {
	stored := storedEntry{entry.GetTerm(), uint8(entry.GetType()), entry.GetData()}
	s.buffer = codec.Append(s.buffer[:0], stored.code)
	if s.batch.SetEntry(entry.GetIndex(), s.buffer); len(s.buffer) > 2*defaultBatchSize {
		s.buffer = nil
	}
}

func (s *scribe) finish() {
	if s.dirty {
		s.batch.SetSelf(codec.Append(nil, s.self.code))
		s.batch.Commit()
		s.dirty = false
	}
	s.drive(func() {
		for _, job := range s.jobs {
			s.log.append(job.write.GetEntries())
			s.deliver(job.write.GetResponses())
			if job.synced != nil {
				close(job.synced)
			}
		}
	})
	clear(s.jobs)
	s.jobs = s.jobs[:0]
}

// syncDisk waits until all that Raft has asked so far is durable, and reports whether it is.
func (g *Group) syncDisk() bool {
	job := diskJob{synced: make(chan struct{})}
	g.toDisk.push(job)
	select {
	case <-job.synced:
		return true
	case <-g.ctx.Done():
		return false
	}
}
