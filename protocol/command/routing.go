package command

import (
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

// In a cluster a command is routed when it arrives. A move may take its slot away before
// it runs, so a read is checked again under the lock, and a write as it is applied.
//
// No refusal here is TRYAGAIN or CLUSTERDOWN, as it would be in Redis. After those go-redis
// sends its whole pipeline again, and a CF.DEL of another slot would then apply twice.

// movePatience is how long a connection waits for a move to end. It is within go-redis's
// default timeout, for the same reason. docs/cluster.md states it.
const movePatience = 2 * time.Second

const (
	errCrossSlot = Error("CROSSSLOT Keys in request don't hash to the same slot")
	errNoCluster = Error("ERR This instance has cluster support disabled")
	errIsShard   = Error("NOSLOT this data is one shard of a cluster, so the server must be started with --cluster")
)

// routing is a session's part in a cluster.
type routing struct {
	// mover is the move whose filters the session is loading, or 0.
	mover uint64
	// awaited is the last move that it waited for, and patientUntil when it stops waiting for that one.
	awaited      uint64
	patientUntil time.Time
}

// Destination is the slot that a command or a transaction is for. Its zero value is that of one with no keys.
type Destination struct {
	slot            int
	hasKeys, writes bool
}

// Include adds a command, and fails if its keys are in another slot.
func (d *Destination) Include(cmd *Command, args [][]byte) error {
	for _, key := range cmd.keys(args) {
		slot := hashslot.Of(key)
		if d.hasKeys && slot != d.slot {
			return errCrossSlot
		}
		d.slot, d.hasKeys, d.writes = slot, true, d.writes || cmd.Write != nil || cmd.Flags&mayWrite != 0
	}
	return nil
}

// Routes reports whether the node must check keys' slots. A server without
// --cluster must too, if its data is a shard's.
func (e *Env) Routes() bool { return e.Cluster != nil || e.Keyspace.Slots() != nil }

func (s *Session) lacksCluster(cmd *Command) bool {
	return cmd.Flags&needsCluster != 0 && s.env.Cluster == nil
}

// Route returns nil if a command that has been admitted is for this node. It may wait, so no lock may be held.
func (s *Session) Route(cmd *Command, args [][]byte) error {
	if s.env.Cluster == nil {
		return s.checkKeys(cmd, args)
	}
	if cmd.Flags&SelectsDB != 0 && DBAfter(0, args) != 0 {
		return Error("ERR SELECT is not allowed in cluster mode")
	}
	var d Destination
	if err := d.Include(cmd, args); err != nil {
		return err
	}
	if cmd.RunsScript() {
		return s.routeScript(cmd, args, d)
	}
	return s.RouteTo(d)
}

func (s *Session) routeScript(cmd *Command, args [][]byte, d Destination) error {
	switch table := s.env.Keyspace.Slots(); {
	case table == nil && !d.hasKeys && s.env.Cluster.Divided():
		// A script's own calls are checked against the table, and would take the lack of one for an undivided cluster.
		return Error("NOSLOT this shard has not received any slot; see weir cluster status")
	case d.writes && table.At(d.slot).State == filter.SlotLeaving: // one that only looks up need not wait for the move
		resolved, err := cmd.Resolve(s, cmd, args)
		d.writes = err == nil && resolved.Write != nil
	}
	return s.RouteTo(d)
}

// RouteTo is Route for a transaction, on a node with a Cluster.
func (s *Session) RouteTo(d Destination) error {
	if !d.hasKeys {
		return nil
	}
	if s.env.Group != nil && s.env.Group.CutOff() {
		return s.routeWhileCutOff(d)
	}
	for confirmed := false; ; {
		table := s.env.Keyspace.Slots()
		refusal := s.checkSlot(d.slot, d.writes)
		if refusal == nil || s.mover != 0 {
			return refusal
		}
		record := table.At(d.slot)
		switch owner, _ := s.env.Cluster.Owner(d.slot); {
		case record.State == filter.SlotLeaving, record.State == filter.SlotArriving:
			replaced := s.awaitChange(table, record.Move)
			if !replaced {
				return refusal
			}
		case owner == nil && !confirmed: // The group may have received the slot, unknown to this member.
			if err := s.Confirm(); err != nil {
				return err
			}
			confirmed = true
		case table == s.env.Keyspace.Slots():
			return refusal
		}
	}
}

// routeWhileCutOff sends the client to a member that can answer. Clients do not look for one by themselves.
func (s *Session) routeWhileCutOff(d Destination) error {
	owner, isOwn := s.env.Cluster.Owner(d.slot)
	if owner == nil {
		_, owner = s.env.Cluster.Layout()
		isOwn = true
	}
	for _, node := range s.env.Cluster.Nodes(owner) {
		if !isOwn || !node.IsSelf && node.Health.Serves() {
			return Errorf("MOVED %d %s", d.slot, node.Endpoint())
		}
	}
	if s.checkSlot(d.slot, d.writes) != nil {
		return filter.ErrCutOff
	}
	return nil
}

// awaitChange reports whether the table was replaced while the session still had patience with the move.
func (s *Session) awaitChange(table *filter.SlotTable, move uint64) bool {
	if s.awaited != move {
		s.awaited, s.patientUntil = move, time.Now().Add(movePatience)
	}
	select {
	case <-table.Replaced():
		return true
	case <-time.After(time.Until(s.patientUntil)):
	case <-s.env.ctx.Done():
	}
	return false
}

// checkKeys returns nil if the node may read a command's keys. It does not wait.
func (s *Session) checkKeys(cmd *Command, args [][]byte) error {
	keys := cmd.keys(args)
	if len(keys) == 0 {
		return nil
	}
	return s.checkSlot(hashslot.Of(keys[0]), false)
}

// checkSlot returns nil if the node serves a slot at this moment, and otherwise the reply.
func (s *Session) checkSlot(slot int, writes bool) error {
	cluster, table := s.env.Cluster, s.env.Keyspace.Slots()
	if cluster == nil {
		if table != nil && !table.HoldsAll() {
			return errIsShard
		}
		return nil
	}
	record := table.At(slot)
	switch owner, isOwn := cluster.Owner(slot); {
	case s.mover != 0 && record.State == filter.SlotArriving && record.Move == s.mover:
		return nil
	case s.mover != 0:
		return Errorf("NOSLOT slot %d is not arriving here in move %d", slot, s.mover)
	case record.State == filter.SlotArriving:
		return Errorf("NOSLOT slot %d is still on its way here from shard %s", slot, record.From)
	case record.State == filter.SlotLeaving && writes:
		return Errorf("NOSLOT slot %d is moving to shard %s, and takes no writes until it is there", slot, record.To)
	case isOwn:
		return nil
	case owner != nil:
		return Errorf("MOVED %d %s", slot, cluster.Nodes(owner)[0].Endpoint())
	}
	return Errorf("NOSLOT this shard has not received slot %d; see weir cluster status", slot)
}

// servesKey is checkKeys for a reader of shared memory.
func (e *Env) servesKey(key filter.Key) bool {
	if e.Cluster == nil {
		table := e.Keyspace.Slots()
		return table == nil || table.HoldsAll()
	}
	_, isOwn := e.Cluster.Owner(hashslot.Of(key.Name))
	return isOwn
}

// entryRouting is what a session's entries carry. A group that is not upgraded has no record of slots to check.
func (s *Session) entryRouting() *filter.Routing {
	if !s.env.Routes() || s.env.Keyspace.Level() < filter.SecondLevel {
		return nil
	}
	return &filter.Routing{Move: s.mover}
}

// redirect answers a write that a move overtook. ASK has the client send just that command again, to be routed afresh.
func (s *Session) redirect(refusal filter.SlotError) error {
	if err := s.checkSlot(refusal.Slot, false); err != nil {
		return err
	}
	if s.env.Cluster == nil {
		return refusal
	}
	_, own := s.env.Cluster.Layout()
	return Errorf("ASK %d %s", refusal.Slot, s.env.Cluster.Nodes(own)[0].Endpoint())
}
