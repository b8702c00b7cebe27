package filter

import (
	"fmt"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/hashslot"
)

// Slots move in five steps, each of which is durable before the next begins:
//
//	giver     held --Leave--> leaving ------------Release--> released ---------Forget--> absent
//	receiver  absent ------------Arrive--> arriving, copying -----------Accept--> held
//
// So a slot never takes writes in two places, is never read in one while it is written in
// another, and always has a complete copy. Every step after Leave names the move, so a mover
// that wakes up after another has taken over can do nothing. Stay and Cancel undo a move.

// SlotStep is one kind of change to slots. The numbers are stored.
type SlotStep uint8

// The steps.
const (
	// ClaimSlots takes absent slots with the filters that are here, which may be none.
	// Given a move, it takes back released ones, which the receiver must be unable to accept.
	ClaimSlots SlotStep = iota
	// LeaveSlots stops writes. Its result's N names the move, which replaces any other that has not released them.
	LeaveSlots
	// ArriveSlots empties the slots, to be filled by the move.
	ArriveSlots
	// ReleaseSlots stops reads. It fails if the server itself has changed a filter since the move began.
	// It may be repeated, to wait for members that hold a read lease: they can lack it until it is acknowledged.
	ReleaseSlots
	// AcceptSlots starts to serve what has arrived.
	AcceptSlots
	// ForgetSlots deletes the filters of released slots.
	ForgetSlots
	// StaySlots keeps slots that were leaving.
	StaySlots
	// CancelSlots deletes what has arrived.
	CancelSlots
	// DropSlots deletes slots that an old backup brought back after they had moved to the peer.
	DropSlots
)

// ChangeSlots applies one step to some slots, or to none if any is in the wrong state.
type ChangeSlots struct {
	Step  SlotStep
	Slots hashslot.Set
	Move  uint64
	// Peer is the other shard's name, for LeaveSlots, ArriveSlots and DropSlots.
	Peer string
}

func (*ChangeSlots) op() op { return opChangeSlots }

func (*ChangeSlots) level() Level { return SecondLevel }

func (m *ChangeSlots) code(c *codec.Codec) {
	codec.Int(c, &m.Step)
	if m.Step > DropSlots {
		c.FailUnknown("change of slots", uint64(m.Step))
	}
	for i := range m.Slots {
		codec.Int(c, &m.Slots[i])
	}
	codec.Int(c, &m.Move)
	c.String(&m.Peer)
}

// next returns what becomes of a record, if the step applies to it. Index is the entry's.
func (m *ChangeSlots) next(r SlotRecord, index uint64) (_ SlotRecord, applies bool) {
	is := func(state SlotState) bool { return r.State == state && r.Move == m.Move }
	switch m.Step {
	case ClaimSlots:
		return SlotRecord{State: SlotHeld, From: r.From}, is(SlotAbsent) || is(SlotReleased)
	case LeaveSlots:
		return SlotRecord{SlotLeaving, index, r.From, m.Peer}, r.State == SlotHeld || r.State == SlotLeaving
	case ArriveSlots:
		supersedes := r.State == SlotArriving && r.From == m.Peer && r.Move <= m.Move
		return SlotRecord{SlotArriving, m.Move, m.Peer, r.To}, m.Move != 0 && (r.State == SlotAbsent || supersedes)
	case ReleaseSlots:
		return SlotRecord{SlotReleased, r.Move, r.From, r.To}, is(SlotLeaving) || is(SlotReleased)
	case AcceptSlots:
		return SlotRecord{State: SlotHeld, From: r.From}, is(SlotArriving)
	case ForgetSlots:
		return SlotRecord{To: r.To}, is(SlotReleased)
	case StaySlots:
		return SlotRecord{State: SlotHeld, From: r.From}, is(SlotLeaving)
	case DropSlots:
		return SlotRecord{To: m.Peer}, r.State == SlotHeld || r.State == SlotLeaving
	default:
		return SlotRecord{To: r.To}, is(SlotArriving)
	}
}

func (m *ChangeSlots) apply(tx *Tx) Result {
	before := tx.ks.header.slots
	if err := m.check(tx, before); err != nil {
		return Result{Err: err}
	}
	tx.setSlots(newSlotTable(func(slot int) SlotRecord {
		record := before.At(slot)
		if m.Slots.Has(slot) {
			record, _ = m.next(record, tx.Index())
		}
		return record
	}))
	switch m.Step {
	case ArriveSlots, ForgetSlots, CancelSlots:
		tx.emptySlots(&m.Slots)
	case ReleaseSlots: // Adds go to another shard from now on, and would clear no cached "absent" and no mark here.
		tx.ks.listener.Flushed(0, 0, tx.Index())
	case DropSlots:
		tx.emptySlots(&m.Slots)
		tx.ks.listener.Flushed(0, 0, tx.Index())
	case ClaimSlots, LeaveSlots, AcceptSlots, StaySlots:
	}
	return Result{N: int64(tx.Index())}
}

func (m *ChangeSlots) check(tx *Tx, before *SlotTable) error {
	for slot := range m.Slots.All() {
		record := before.At(slot)
		if _, applies := m.next(record, tx.Index()); applies {
			continue
		}
		if record.Move != 0 {
			return fmt.Errorf("slot %d is %v here, in move %d", slot, record.State, record.Move)
		}
		return fmt.Errorf("slot %d is %v here", slot, record.State)
	}
	if before == nil { // A server that was on its own may have filters of any slot.
		kept := new(hashslot.Set)
		if m.Step == ClaimSlots {
			kept = &m.Slots
		}
		if f := tx.Stray(kept); f != nil {
			return fmt.Errorf("this server has %.128q in database %d, which it would no longer serve", f.name(), f.db)
		}
	}
	if m.Step != LeaveSlots && m.Step != ReleaseSlots {
		return nil
	}
	// Rebuilds and audits are the server's own writes, which a leaving slot does not refuse.
	for _, key := range tx.SlotKeys(&m.Slots) {
		switch f := tx.At(key); {
		case f == nil, tx.Declared(key) != nil: // the receiver rebuilds a declared one
		case before.At(hashslot.Of(key.Name)).State == SlotReleased: // the move can only go on
		case f.rebuild() != nil:
			return fmt.Errorf("%.128q is being rebuilt, or has never been built", key.Name)
		case m.Step == ReleaseSlots && f.version > m.Move:
			return fmt.Errorf("%.128q has changed since the move began", key.Name)
		}
	}
	return nil
}

func (tx *Tx) setSlots(table *SlotTable) {
	tx.ks.header.slots = table
	tx.ks.publishSlots()
}

func (tx *Tx) emptySlots(slots *hashslot.Set) {
	for _, key := range tx.SlotKeys(slots) {
		tx.ks.worked(itemsPerKey)
		if f := tx.At(key); f != nil {
			tx.remove(f)
		}
		if _, configured := tx.ks.header.guards[key]; configured {
			delete(tx.ks.header.guards, key)
			tx.ks.memory.overhead -= guardCharge(key)
		}
	}
}

// abandonArrivals follows a loss of writes, among which may be filters that had arrived.
func (tx *Tx) abandonArrivals() {
	before := tx.ks.header.slots
	if !before.isMoving() {
		return
	}
	tx.emptySlots(hashslot.Where(func(slot int) bool { return before.At(slot).State == SlotArriving }))
	tx.setSlots(newSlotTable(func(slot int) SlotRecord {
		record := before.At(slot)
		if record.State == SlotArriving {
			return SlotRecord{To: record.To}
		}
		return record
	}))
}
