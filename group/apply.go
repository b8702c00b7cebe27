package group

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/codec"
)

func (g *Group) runApplier() {
	for messages := range g.toApply.drain(g.ctx) {
		for _, m := range messages {
			// A node must not forget that a change was committed: it could then wait for the vote of a member that has gone.
			if slices.ContainsFunc(m.GetEntries(), isChange) && !g.syncDisk() {
				return
			}
			if err := g.apply(m.GetEntries(), m.GetResponses()); err != nil {
				g.fail(err)
				return
			}
		}
	}
}

func isChange(entry *raftpb.Entry) bool { return entry.GetType() == raftpb.EntryConfChange }

// apply tells Raft before a snapshot can be taken, as that may cut the entries from the log.
func (g *Group) apply(entries []*raftpb.Entry, responses []*raftpb.Message) error {
	g.applier.Lock()
	defer g.applier.Unlock()
	if g.torn != nil {
		return g.torn
	}
	for _, entry := range entries {
		if entry.GetIndex() <= g.state.index { // a snapshot has overtaken it
			continue
		}
		var err error
		if isChange(entry) {
			err = g.applyChange(entry)
		} else if len(entry.GetData()) > 0 {
			err = g.applyProposal(entry.GetData())
		}
		if err != nil {
			g.torn = fmt.Errorf("entry %d of the group's log, perhaps from a newer weir: %w", entry.GetIndex(), err)
			return g.torn
		}
		g.drive(func() {
			g.state.index, g.state.term, g.applyingSince = entry.GetIndex(), entry.GetTerm(), 0
			g.finishRounds()
		})
	}
	g.drive(func() { g.deliver(responses) })
	return nil
}

func (g *Group) applyProposal(data []byte) error {
	var p proposal
	if err := codec.Decode(data, p.code); err != nil {
		return err
	}
	var entries, parts [][]byte
	var own []*write
	g.drive(func() {
		if g.state.admits(&p) {
			parts, own, g.applyingSince = g.state.find(p.member).take(&p), g.land(&p), g.now
			if !p.isPart() {
				entries = p.entries
			}
		}
	})
	if parts != nil {
		entries = [][]byte{slices.Concat(parts...)}
	}
	index, limit := g.Keyspace.Index(), g.state.memoryLimit()
	run := func(entry *filter.Entry, observe func(*filter.Tx)) {
		index++
		entry.Time, entry.MemoryLimit = p.time, min(entry.MemoryLimit, limit)
		g.Keyspace.Apply(index, entry, observe)
	}
	for i, data := range entries {
		if own != nil {
			run(own[i].entry, own[i].observe)
			own[i].done <- nil
			continue
		}
		entry, err := filter.DecodeEntry(data)
		if err != nil {
			return err
		}
		run(entry, nil)
	}
	return nil
}

func (g *Group) applyChange(entry *raftpb.Entry) error {
	ch, err := decodeChange(entry)
	if err != nil {
		return err
	}
	g.drive(func() {
		// Raft takes its configuration from a snapshot at once, while older entries may still be applying.
		if kind := g.state.apply(ch); kind != nil && entry.GetIndex() > g.restoring {
			g.node.ApplyConfChange(&raftpb.ConfChange{Type: kind, NodeId: &ch.ID})
			if entry.GetIndex() > g.replayed {
				g.logChange(ch)
			}
		}
	})
	return nil
}
