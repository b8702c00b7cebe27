package group

import (
	"bytes"
	"slices"

	"go.etcd.io/raft/v3"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/codec"
)

const (
	// readPatience outlasts an election. A node that cannot confirm a read in that time is cut off.
	readPatience ticks = 30
	// An idle node confirms a read this often, to know whether it is.
	probeEvery   ticks = 10
	askEvery     ticks = 4
	longestEntry ticks = 400
)

// A round is one read-index, for all the lookups that arrived before it was asked for.
type round struct {
	began       ticks
	id          []byte
	index, term uint64 // that must be applied, once the leader has answered
	done        chan struct{}
	err         error
}

// A round is first gathering, then asking, and then applying.
type reads struct {
	gathering, asking *round
	applying          []*round
	rounds            uint64
	askedAt           ticks
	current           bool   // the last round succeeded
	confirmedAt       ticks  // when the last one that did began
	newest            uint64 // the furthest commit that it has heard of
	applyingSince     ticks  // when the applier began its entry, or 0
}

// Confirm returns once this node has applied every write that was acknowledged
// anywhere before the call, or else returns [filter.ErrCutOff].
func (g *Group) Confirm() error {
	if g.cutOff.Load() {
		return filter.ErrCutOff
	}
	var r *round
	g.drive(func() { r = g.joinRound() })
	select {
	case <-r.done:
		return r.err
	case <-g.ctx.Done():
		return filter.ErrCutOff
	}
}

// CutOff reports whether Confirm would fail at once. It takes no lock.
func (g *Group) CutOff() bool { return g.cutOff.Load() }

func (g *Group) joinRound() *round {
	if g.gathering == nil {
		g.rounds++
		g.gathering = &round{began: g.now, id: codec.Append(nil, (&serial{g.boot, g.rounds}).code), done: make(chan struct{})}
	}
	r := g.gathering
	g.nextRound()
	return r
}

func (g *Group) nextRound() {
	if g.asking == nil && g.gathering != nil {
		g.asking, g.gathering = g.gathering, nil
		g.askForIndex()
	}
}

func (g *Group) askForIndex() {
	if g.asking != nil {
		g.askedAt = g.now
		g.node.ReadIndex(g.asking.id)
	}
}

func (g *Group) takeReadIndex(answer raft.ReadState) {
	r := g.asking
	if r == nil || !bytes.Equal(answer.RequestCtx, r.id) {
		return
	}
	// A lone voter answers even before it knows what it had committed when it crashed.
	// The first entry of its new term comes after all of that.
	r.index, r.term = answer.Index, g.node.BasicStatus().GetTerm()
	g.asking, g.applying, g.newest = nil, append(g.applying, r), max(g.newest, answer.Index)
	g.finishRounds()
	g.nextRound()
}

// finishRounds follows an answer, and each entry applied.
func (g *Group) finishRounds() {
	g.applying = slices.DeleteFunc(g.applying, func(r *round) bool {
		if r.index > g.state.index || r.term > g.state.term {
			return false
		}
		close(r.done)
		if g.confirmedAt = r.began; !g.current {
			g.current = true
			g.cutOff.Store(false)
			g.Logger.Info("this node has caught up with its group")
			g.proposeNext()
		}
		return true
	})
}

func (g *Group) tendReads() {
	rounds := slices.DeleteFunc(slices.Concat(g.applying, []*round{g.asking, g.gathering}), func(r *round) bool { return r == nil })
	switch {
	case len(rounds) == 0:
		if !g.current || g.now-g.confirmedAt >= probeEvery {
			g.joinRound()
		}
	case len(g.applying) > 0 && g.current && g.inLongEntry():
		for _, r := range rounds {
			r.began++
		}
	case g.now-rounds[0].began >= readPatience:
		g.giveUp(rounds)
	case g.now-g.askedAt >= askEvery:
		g.askForIndex()
	}
}

// inLongEntry is true during a large COPY, say. Every node pauses for that, as a lone server does, and none is behind.
func (g *Group) inLongEntry() bool {
	return g.applyingSince != 0 && g.now-g.applyingSince > heartbeatEvery && g.now-g.applyingSince < longestEntry
}

func (g *Group) giveUp(rounds []*round) {
	g.applying, g.asking, g.gathering, g.current = nil, nil, nil, false
	if !g.cutOff.Swap(true) {
		if g.OnCutOff(); g.state.index > 0 { // a new node is expected to be
			g.Logger.Warn(filter.ErrCutOff.Error())
		}
	}
	for _, r := range rounds {
		r.err = filter.ErrCutOff
		close(r.done)
	}
	if g.log.last() < g.term.commit { // a leader whose disk has stalled can still send heartbeats
		g.handOver()
	}
}
