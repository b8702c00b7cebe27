package filter

import (
	"slices"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// A rebuildPhase is how far a filter's rebuild has come.
//
//	      BeginRebuild                                   Install
//	idle --------------> staging ---------------------------------> a new filter
//	     \ ClaimRebuild          BeginSuccessor          Install  /
//	      -------------> claimed --------------> filling --------
//
// EndRebuild, a rename and a newer rebuild lead back to idle from any phase.
type rebuildPhase uint8

const (
	// phaseIdle has no rebuild running. Only an unbuilt filter keeps a rebuildState then.
	phaseIdle rebuildPhase = iota
	// phaseStaging has a lone server building the new filter as a Staged.
	phaseStaging
	// phaseClaimed has one member of a group building the new filter, of which the others have nothing yet.
	phaseClaimed
	// phaseFilling has the new filter's bytes arriving through the log, into the successor.
	phaseFilling
)

// rebuildState is what a filter keeps for the one that will replace it. It is
// stored, so that Install finds the same adds in recovery as it did live.
type rebuildState struct {
	phase rebuildPhase
	began uint64 // the index of the entry that began the rebuild, or 0 while idle
	// journal lists every item added since then, or ever to an unbuilt filter.
	journal journal
	// addRefused means that the journal may lack an item, so the new filter will not be trusted.
	addRefused bool
	// lostAdds means that an unbuilt filter's key took adds before its journal began.
	lostAdds bool
	// folding is on if a rebuild has turned it on. It lasts as long as the journal.
	folding Folding

	member uint64 // that claimed the rebuild
	job    string // that member's name for it
	// memoryLimit is that member's, or 0. It holds for the journal when an add comes through a member with a lower one.
	memoryLimit int64

	successor *Filter // while filling
	// successorState stands in for the successor between decoding and allocate.
	successorState []byte
}

func (r *rebuildState) running() bool { return r != nil && r.phase != phaseIdle }

func (r *rebuildState) claimed() bool {
	return r != nil && (r.phase == phaseClaimed || r.phase == phaseFilling)
}

// code stores no number for the phase, which follows from the fields that are present.
func (r *rebuildState) code(c *codec.Codec) {
	claimed, successorState := r.claimed(), []byte(nil)
	if r.phase == phaseFilling {
		successorState = r.successor.body.AppendState(nil)
	}
	codec.Int(c, &r.began)
	c.Flags(&r.addRefused, &claimed)
	if claimed {
		codec.Int(c, &r.member)
		c.String(&r.job)
		c.Bytes(&successorState)
	}
	r.journal.code(c)
	if c.Section("lost-adds", r.lostAdds) && c.Decoding() {
		r.lostAdds = true
	}
	if c.Section("journal-limit", r.memoryLimit != 0) {
		codec.Int(c, &r.memoryLimit)
	}
	r.folding.Code(c, "journal-folding")
	if !c.Decoding() {
		return
	}
	switch {
	case claimed: // allocate moves on to filling if there is a successor
		r.phase, r.successorState = phaseClaimed, successorState
	case r.began != 0:
		r.phase = phaseStaging
	}
}

// allocate gives a decoded state its slabs, zeroed.
func (r *rebuildState) allocate(pool *slab.Pool, kind Kind) error {
	err := r.journal.reserve(pool, 0)
	if err == nil && len(r.successorState) > 0 {
		err = r.beginSuccessor(pool, kind, r.successorState)
	}
	r.successorState = nil
	return err
}

// beginSuccessor moves from claimed to filling, with a filter whose bytes are all zero.
func (r *rebuildState) beginSuccessor(pool *slab.Pool, kind Kind, state []byte) error {
	body, err := kinds[kind].restore(pool, state)
	if err != nil {
		return err
	}
	r.phase, r.successor = phaseFilling, &Filter{body: body, kind: kind}
	return nil
}

// takeSuccessor moves back from filling to claimed, and makes the successor the caller's.
func (r *rebuildState) takeSuccessor() *Filter {
	successor := r.successor
	r.phase, r.successor = phaseClaimed, nil
	return successor
}

// stop moves to idle, and keeps the journal.
func (r *rebuildState) stop() {
	if r.phase == phaseFilling {
		r.takeSuccessor().free()
	}
	r.phase, r.began, r.member, r.job, r.memoryLimit = phaseIdle, 0, 0, "", 0
}

func (r *rebuildState) free() {
	releaseAll(r.journal.slabs)
	r.stop()
}

func (r *rebuildState) size() int64 {
	if r.phase == phaseFilling {
		return r.journal.size() + r.successor.body.Size()
	}
	return r.journal.size()
}

// slabs are the journal's, and then the successor's.
func (r *rebuildState) slabs() []*slab.Slab {
	if r.phase == phaseFilling {
		return slices.Concat(r.journal.slabs, r.successor.slabs())
	}
	return r.journal.slabs
}
