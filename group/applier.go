package group

import (
	"fmt"
	"slices"
	"sync"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/raftlog"
	"github.com/weir/weir/internal/codec"
)

// An applyObserver reads the state under a lock of its own, and hears how it changes.
type applyObserver interface {
	// drive runs act under that lock. The other methods are called only from inside it.
	drive(act func())
	// proposalBegins returns the write that waits for each entry, or nil, if the proposal is this node's batch in flight.
	proposalBegins(*proposal) []*write
	changeApplied(index uint64, ch change, forRaft *raftpb.ConfChangeType)
	// entryApplied answers those writes, in time.
	entryApplied()
	snapshotInstalled()
	deliver([]*raftpb.Message)
}

// The applier applies committed entries and snapshots to the keyspace and the
// state. It changes the state under both its own lock and the observer's, so
// either is enough to read it.
type applier struct {
	keyspace *filter.Keyspace
	state    *state
	disk     raftlog.Disk
	build    build
	observer applyObserver

	mu sync.Mutex
	// failure is set once an entry or a snapshot has applied in part. The keyspace
	// then matches no position in the log, so nothing more is applied or saved.
	failure error
}

// apply delivers Raft's responses before it lets a snapshot be taken, as that may cut the entries from the log.
func (a *applier) apply(entries []*raftpb.Entry, responses []*raftpb.Message) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failure != nil {
		return a.failure
	}
	for len(entries) > 0 && entries[0].GetIndex() <= a.state.index { // a snapshot has overtaken it
		entries = entries[1:]
	}
	entries, err := raftlog.Fill(a.disk, entries)
	if err != nil {
		return fmt.Errorf("the group's log after entry %d: %w", a.state.index, err)
	}
	for _, entry := range entries {
		if err := a.applyEntry(entry); err != nil {
			a.failure = fmt.Errorf("entry %d of the group's log: %w", entry.GetIndex(), a.state.level.explain(err, a.build))
			return a.failure
		}
		a.observer.drive(func() {
			a.state.index, a.state.term = entry.GetIndex(), entry.GetTerm()
			a.observer.entryApplied()
		})
	}
	a.observer.drive(func() { a.observer.deliver(responses) })
	return nil
}

func (a *applier) applyEntry(entry *raftpb.Entry) error {
	switch {
	case isChange(entry):
		return a.applyChange(entry)
	case len(entry.GetData()) > 0:
		return a.applyProposal(entry.GetData())
	}
	return nil // Raft's own entries are empty
}

func (a *applier) applyChange(entry *raftpb.Entry) error {
	ch, err := decodeChange(entry)
	if err != nil {
		return err
	}
	if ch.action == raiseLevel {
		if err := ch.level.check(a.build); err != nil {
			return err
		}
	}
	a.observer.drive(func() { a.observer.changeApplied(entry.GetIndex(), ch, a.state.apply(ch)) })
	return nil
}

func (a *applier) applyProposal(data []byte) error {
	var p proposal
	if err := codec.Decode(data, p.code); err != nil {
		return err
	}
	if !a.state.accepts(&p) {
		return nil
	}
	var parts [][]byte
	var own []*write
	a.observer.drive(func() {
		parts = a.state.find(p.member).record(&p)
		own = a.observer.proposalBegins(&p)
	})
	encoded := p.entries
	switch {
	case parts != nil && own == nil:
		encoded = [][]byte{slices.Concat(parts...)}
	case parts == nil && p.isPart():
		return nil
	}
	for i, data := range encoded {
		// This node's own writes need no decoding, and their callers are waiting.
		if own != nil && own[i] != nil {
			a.applyWrite(own[i].entry, &p, own[i].observe)
			continue
		}
		entry, err := filter.DecodeEntry(data)
		if err != nil {
			return err
		}
		a.applyWrite(entry, &p, nil)
	}
	return nil
}

func (a *applier) applyWrite(entry *filter.Entry, p *proposal, observe func(*filter.Tx)) {
	entry.Time, entry.Steady = p.time, p.steady
	entry.MemoryLimit = min(entry.MemoryLimit, a.state.memoryLimit())
	a.keyspace.Apply(a.keyspace.Index()+1, entry, observe)
}

// install replaces the keyspace and the state with another member's.
func (a *applier) install(snapshot *receivedSnapshot) error {
	return snapshot.filters.Install(func(replaceFilters func() error) error {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.failure = replaceFilters()
		if a.failure != nil {
			return a.failure
		}
		a.observer.drive(func() {
			*a.state = snapshot.state
			a.observer.snapshotInstalled()
		})
		return nil
	})
}

// Pause is part of [persist.Replica].
func (a *applier) Pause(freeze func(state []byte)) (index uint64, _ error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.failure == nil {
		freeze(codec.Append(nil, a.state.code))
	}
	return a.state.index, a.failure
}
