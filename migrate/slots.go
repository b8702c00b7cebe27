package migrate

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/cluster/admin"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

// A slot takes no writes while it is copied, so slots move a few at a time.
const (
	batchBytes   = 16 << 20
	batchFilters = 256
	// Each batch makes both shards visit all their keys, so with many filters the batches are larger.
	mostBatchesByCount = 256
	// finishLimit bounds the steps that are taken even after an interrupt, so that no slot is left unserved.
	finishLimit = time.Minute
)

// SlotMove moves slots between two shards of a cluster. Package filter describes its steps.
// It may be interrupted at any point, and running it again takes up what is left.
type SlotMove struct {
	From, To *admin.Shard
	Slots    *hashslot.Set
	// Moved is called for each batch, once To serves it.
	Moved func(Batch)
}

// Batch is some slots that moved together.
type Batch struct {
	Slots *hashslot.Set
	// Copied counts filters. Rebuilding names the declared ones, which answer "maybe" until their new shard has built them.
	Copied     int
	Rebuilding []string
}

// Run returns nil once To holds every one of the slots.
func (m *SlotMove) Run(ctx context.Context) error {
	if m.From.Name == m.To.Name {
		return fmt.Errorf("the source and the target are both shard %q", m.From.Name)
	}
	if err := m.resume(ctx); err != nil {
		return err
	}
	if err := m.From.CheckNoOverlap(m.To, m.Slots); err != nil { // a leaving slot is read, however stale it is
		return err
	}
	left := m.From.In(filter.SlotHeld, filter.SlotLeaving).Within(m.Slots)
	arrived := m.To.In(filter.SlotHeld)
	if elsewhere := hashslot.Where(func(slot int) bool { return m.Slots.Has(slot) && !left.Has(slot) && !arrived.Has(slot) }); elsewhere.Len() > 0 {
		return fmt.Errorf("neither shard holds slots %.200s; see weir cluster status", elsewhere)
	}
	sizes, err := m.From.Sizes(ctx)
	if err != nil {
		return err
	}
	for _, slots := range batches(left, sizes) {
		if err := m.moveBatch(ctx, slots); err != nil {
			return fmt.Errorf("slots %.200s: %w", slots, err)
		}
	}
	return nil
}

// resume settles the slots that an earlier run had released.
func (m *SlotMove) resume(ctx context.Context) error {
	for move, released := range m.From.Moves(filter.SlotReleased) {
		var unaccepted, accepted, cancelled hashslot.Set
		for slot := range released.Within(m.Slots).All() {
			switch theirs := m.To.At(slot); {
			case m.From.At(slot).To != m.To.Name:
				return fmt.Errorf("slot %d is half-way to shard %q; finish that move first", slot, m.From.At(slot).To)
			case theirs.State == filter.SlotArriving && theirs.From == m.From.Name && theirs.Move == move:
				unaccepted.Add(slot)
				accepted.Add(slot)
			case theirs.State != filter.SlotArriving && theirs.From == m.From.Name:
				accepted.Add(slot)
			case theirs.State == filter.SlotAbsent && m.To.Runs != nil && (theirs.To == "" || theirs.To == m.From.Name):
				cancelled.Add(slot)
			default:
				return fmt.Errorf("shard %q has no record of the unfinished move of slot %d, so it may have lost adds; see weir cluster init --help", m.To.Name, slot)
			}
		}
		// The release may never have been acknowledged, and until one is, a member with a read lease may still serve the slots.
		if err := m.From.Step(ctx, "RELEASE", &unaccepted, move); err != nil {
			return err
		}
		if err := m.To.Step(ctx, "ACCEPT", &unaccepted, move); err != nil {
			return err
		}
		if err := errors.Join(m.From.Step(ctx, "FORGET", &accepted, move), m.From.Step(ctx, "CLAIM", &cancelled, move)); err != nil {
			return err
		}
	}
	return errors.Join(m.From.Refresh(ctx), m.To.Refresh(ctx))
}

func batches(slots *hashslot.Set, sizes map[int]cluster.Size) (all []*hashslot.Set) {
	var total int64
	for _, size := range sizes {
		total += size.Filters
	}
	mostFilters := max(batchFilters, total/mostBatchesByCount)
	var sum cluster.Size
	for slot := range slots.All() {
		size := sizes[slot]
		if all == nil || size.Filters > 0 && sum.Filters > 0 && (sum.Filters+size.Filters > mostFilters || sum.Bytes+size.Bytes > batchBytes) {
			all, sum = append(all, new(hashslot.Set)), cluster.Size{}
		}
		all[len(all)-1].Add(slot)
		sum.Filters, sum.Bytes = sum.Filters+size.Filters, sum.Bytes+size.Bytes
	}
	return all
}

func (m *SlotMove) moveBatch(ctx context.Context, slots *hashslot.Set) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	beginning, cancel := uninterrupted(ctx) // the move cannot be undone without its number
	defer cancel()
	move, err := m.From.Leave(beginning, slots, m.To.Name)
	if err != nil {
		return err
	}
	batch := Batch{Slots: slots}
	err = m.To.Step(ctx, "ARRIVE", slots, move, m.From.Name)
	if err == nil {
		err = m.copyBatch(ctx, &batch, move)
	}
	ctx, cancel = uninterrupted(ctx)
	defer cancel()
	if err == nil {
		err = m.From.Step(ctx, "RELEASE", slots, move)
	}
	if err != nil {
		return m.undo(ctx, slots, move, err)
	}
	if err := m.To.Step(ctx, "ACCEPT", slots, move); err != nil {
		return fmt.Errorf("%w; neither shard may serve them until this command is run again", err)
	}
	m.Moved(batch)
	if err := m.From.Step(ctx, "FORGET", slots, move); err != nil {
		return fmt.Errorf("%w; they have moved, and running this command again deletes the old copies", err)
	}
	return nil
}

func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), finishLimit)
}

// undo cancels the arrival only once the slots are sure to stay, as a release that seemed to fail may have applied.
func (m *SlotMove) undo(ctx context.Context, slots *hashslot.Set, move uint64, cause error) error {
	if err := m.From.Step(ctx, "STAY", slots, move); err != nil {
		return fmt.Errorf("%w; they may take no writes until this command is run again (%w)", cause, err)
	}
	_ = m.To.Step(ctx, "CANCEL", slots, move) // They may never have begun to arrive, and a later move starts afresh anyway.
	return fmt.Errorf("%w; they stay on shard %q", cause, m.From.Name)
}
