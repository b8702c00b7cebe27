package admin

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

// ErrInitialized means that the cluster has been in use, so slots that no shard has may have lost their filters.
var ErrInitialized = errors.New("the cluster has been initialized before")

// Init has each shard take the slots that the file gives it and that no shard has. It must be given every
// shard. It checks them all before it changes any, and calls took for each one that it changes.
func Init(ctx context.Context, shards []*Shard, force bool, took func(*Shard, *hashslot.Set)) error {
	for _, s := range shards {
		switch {
		case !reflect.DeepEqual(s.Shards, shards[0].Shards):
			return fmt.Errorf("shards %q and %q have different [[shard]] tables; give them the same file", shards[0].Name, s.Name)
		case s.HasStrays:
			return fmt.Errorf("shard %q has filters outside its slots or outside database 0; "+
				"give it every slot for now, and then move some with weir migrate --slots", s.Name)
		case s.Runs != nil && !force:
			return ErrInitialized
		}
	}
	for _, s := range shards {
		assigned := s.Assigned()
		unheld := hashslot.Where(func(slot int) bool { return assigned.Has(slot) && !anyHas(shards, s, slot) })
		if err := s.claim(ctx, unheld); err != nil {
			return err
		}
		if unheld.Len() > 0 {
			took(s, unheld)
		}
	}
	return nil
}

// anyHas reports whether a slot is served or on its way, or another shard than the claimant has kept its filters.
func anyHas(shards []*Shard, claimant *Shard, slot int) bool {
	for _, s := range shards {
		if state := s.At(slot).State; state != filter.SlotAbsent && (state != filter.SlotReleased || s != claimant) {
			return true
		}
	}
	return false
}

// claim takes back released slots with their filters, and takes absent ones empty.
func (s *Shard) claim(ctx context.Context, slots *hashslot.Set) error {
	for move, released := range s.Moves(filter.SlotReleased) {
		if err := s.Step(ctx, "CLAIM", released.Within(slots), move); err != nil {
			return err
		}
	}
	return s.Step(ctx, "CLAIM", s.In(filter.SlotAbsent).Within(slots))
}
