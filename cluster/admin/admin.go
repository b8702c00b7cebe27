// Package admin reads and changes the slots of running shards, as a client.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

// Shard is a connection to one node of a shard, and its status when that was last read.
type Shard struct {
	Client *redis.Client
	cluster.Status
}

// Open reads a shard's status.
func Open(ctx context.Context, client *redis.Client) (*Shard, error) {
	s := &Shard{Client: client}
	return s, s.Refresh(ctx)
}

// Refresh reads the status again.
func (s *Shard) Refresh(ctx context.Context) error {
	var status cluster.Status
	err := s.read(ctx, &status, "STATUS")
	if err == nil {
		s.Status = status
	}
	return err
}

// Sizes measures the slots that are not empty.
func (s *Shard) Sizes(ctx context.Context) (sizes map[int]cluster.Size, err error) {
	err = s.read(ctx, &sizes, "SIZES")
	return sizes, err
}

// Keys describes the keys of some slots.
func (s *Shard) Keys(ctx context.Context, slots *hashslot.Set) (keys []cluster.Key, err error) {
	err = s.read(ctx, &keys, "KEYS", slots.String())
	return keys, err
}

func (s *Shard) read(ctx context.Context, into any, words ...any) error {
	text, err := s.Client.Do(ctx, append([]any{"WEIR.SHARD"}, words...)...).Text()
	if err == nil {
		err = json.Unmarshal([]byte(text), into)
	}
	return s.explain(err)
}

// Step sends a subcommand of WEIR.SHARD that changes slots, unless there are none.
func (s *Shard) Step(ctx context.Context, step string, slots *hashslot.Set, args ...any) error {
	if slots.Len() == 0 {
		return nil
	}
	return s.explain(s.Client.Do(ctx, append([]any{"WEIR.SHARD", step, slots.String()}, args...)...).Err())
}

// Leave begins a move to another shard, and returns its number.
func (s *Shard) Leave(ctx context.Context, slots *hashslot.Set, to string) (uint64, error) {
	move, err := s.Client.Do(ctx, "WEIR.SHARD", "LEAVE", slots.String(), to).Uint64()
	return move, s.explain(err)
}

func (s *Shard) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.Client.Options().Addr, err)
}

// Assigned is the slots that the shard's own file gives it.
func (s *Shard) Assigned() *hashslot.Set {
	if i := slices.IndexFunc(s.Shards, func(shard *cluster.Shard) bool { return shard.Name == s.Name }); i >= 0 {
		return s.Shards[i].Slots
	}
	return new(hashslot.Set)
}

// In returns the slots that are in one of the states.
func (s *Shard) In(states ...filter.SlotState) *hashslot.Set {
	return hashslot.Where(func(slot int) bool { return slices.Contains(states, s.At(slot).State) })
}

// Moves returns the slots that are in a state, by the number of their move.
func (s *Shard) Moves(state filter.SlotState) map[uint64]*hashslot.Set {
	moves := map[uint64]*hashslot.Set{}
	for slot := range s.In(state).All() {
		move := s.At(slot).Move
		if moves[move] == nil {
			moves[move] = new(hashslot.Set)
		}
		moves[move].Add(slot)
	}
	return moves
}

// Abort undoes this shard's part in each move that has not been released, and returns the slots concerned.
func (s *Shard) Abort(ctx context.Context) (*hashslot.Set, error) {
	var errs []error
	for move, slots := range s.Moves(filter.SlotLeaving) {
		errs = append(errs, s.Step(ctx, "STAY", slots, move))
	}
	for move, slots := range s.Moves(filter.SlotArriving) {
		errs = append(errs, s.Step(ctx, "CANCEL", slots, move))
	}
	return s.In(filter.SlotLeaving, filter.SlotArriving), errors.Join(errs...)
}
