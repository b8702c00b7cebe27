package admin

import (
	"context"
	"fmt"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

// A backup holds its shard's record of slots. If one that is older than a move is
// restored, two shards have those slots, and the giver's copy lacks the adds made since.

// Overlap returns the slots that both shards have. No step of a move leaves any.
func (s *Shard) Overlap(other *Shard) *hashslot.Set {
	return s.In(filter.SlotHeld, filter.SlotLeaving).Within(other.In(filter.SlotHeld, filter.SlotLeaving))
}

// CheckNoOverlap fails if both shards have one of the slots.
func (s *Shard) CheckNoOverlap(other *Shard, slots *hashslot.Set) error {
	if both := s.Overlap(other).Within(slots); both.Len() > 0 {
		return fmt.Errorf("shards %q and %q both hold slots %.200s; run weir cluster drop on the one that was restored from before their move",
			s.Name, other.Name, both)
	}
	return nil
}

// Drop deletes this shard's copy of the slots that another shard holds and is given, and returns them.
func (s *Shard) Drop(ctx context.Context, holder *Shard) (*hashslot.Set, error) {
	stale := s.Overlap(holder).Within(holder.Assigned())
	for slot := range stale.All() {
		if s.At(slot).From == holder.Name && holder.At(slot).From != s.Name {
			return nil, fmt.Errorf("slot %d moved from shard %q to %q, so this copy is the newer one; correct the file, and run this on %[2]q",
				slot, holder.Name, s.Name)
		}
	}
	return stale, s.Step(ctx, "DROP", stale, holder.Name)
}
