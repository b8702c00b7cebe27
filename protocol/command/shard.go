package command

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

const errUndivided = Error("ERR this server owns every slot; to divide them, start it with --shard and a configuration file")

func shardCommand() *Command {
	step := func(usage, summary string, step filter.SlotStep) *Command {
		return &Command{Usage: usage, Summary: summary, Flags: Privileged, Alone: func(s *Session, args [][]byte) error { return changeSlots(s, step, args[2:]) }}
	}
	return &Command{
		Usage: "WEIR.SHARD subcommand...", Summary: "Manages this shard's slots, for `weir cluster` and `weir migrate --slots`.", Flags: needsCluster,
		Subcommands: []*Command{
			{Usage: "HEALTH", Summary: "Says whether this node is `leading`, `current` or `behind`. It needs no password.", Flags: BeforeAuth | WhileLoading, Alone: shardHealth},
			{Usage: "STATUS", Summary: "Gives the configured shards and this one's record of slots, as JSON.", Alone: shardStatus},
			{Usage: "SIZES", Summary: "Gives each slot's count of filters and their bytes, as JSON.", Alone: slotSizes},
			{Usage: "KEYS slots", Summary: "Describes the keys of some slots, as JSON.", Alone: slotKeys},
			{Usage: "MOVER move", Summary: "Lets this connection load the filters of arriving slots.", Flags: Privileged, Alone: becomeMover},
			step("CLAIM slots [move]", "Takes slots as they are here, which may be empty, or takes back those that a move released.", filter.ClaimSlots),
			step("LEAVE slots shard", "Stops writes to slots that are to go to another shard, and gives the move's number.", filter.LeaveSlots),
			step("ARRIVE slots move shard", "Empties slots that are to come from another shard.", filter.ArriveSlots),
			step("RELEASE slots move", "Stops serving slots that have been copied.", filter.ReleaseSlots),
			step("ACCEPT slots move", "Starts serving slots that the other shard has released.", filter.AcceptSlots),
			step("FORGET slots move", "Deletes the filters of slots that the other shard has accepted.", filter.ForgetSlots),
			step("STAY slots move", "Takes writes again for slots that were leaving.", filter.StaySlots),
			step("CANCEL slots move", "Deletes what has arrived of slots.", filter.CancelSlots),
			step("DROP slots shard", "Deletes a stale copy of slots that another shard holds.", filter.DropSlots),
		},
	}
}

func shardHealth(s *Session, _ [][]byte) error {
	s.Out.Simple(s.env.Cluster.Report())
	return nil
}

// writeDescription replies with what describe returns, from a current copy of the keyspace.
func (s *Session) writeDescription(describe func(filter.View) any) error {
	if !s.env.Cluster.Divided() {
		return errUndivided
	}
	if err := s.Confirm(); err != nil {
		return err
	}
	var description any
	s.env.Keyspace.ReadLong(func(v filter.View) { description = describe(v) })
	text, err := json.Marshal(description)
	if err == nil {
		s.Out.Bulk(text)
	}
	return err
}

func shardStatus(s *Session, _ [][]byte) error {
	return s.writeDescription(func(v filter.View) any { return s.env.Cluster.Status(v) })
}

func slotSizes(s *Session, _ [][]byte) error {
	return s.writeDescription(func(v filter.View) any { return cluster.Sizes(v) })
}

func slotKeys(s *Session, args [][]byte) error {
	slots, err := hashslot.Parse(string(args[2]))
	if err != nil {
		return err
	}
	return s.writeDescription(func(v filter.View) any { return cluster.Keys(v, slots) })
}

func parseMove(move *uint64, arg []byte) error {
	return ParseIn(move, arg, Interval{1, math.MaxInt64}, errNotInteger, errNotInteger)
}

func becomeMover(s *Session, args [][]byte) error { return s.OKUnless(parseMove(&s.mover, args[2])) }

// changeSlots is given the arguments "slots [move] [shard]".
func changeSlots(s *Session, step filter.SlotStep, args [][]byte) error {
	m, err := s.planSlots(step, args)
	if err != nil {
		return err
	}
	s.Connection.Flush()
	index, err := s.env.Keyspace.Do(m)
	if err != nil {
		return err
	}
	// The other shard acts on the reply, so the step must outlast a power cut.
	if s.env.Storage.EverySecond() {
		if err := s.env.Storage.Save(); err != nil {
			return err
		}
	}
	if step == filter.LeaveSlots {
		s.Out.Int(index)
		return nil
	}
	// An arriving key must be declared before it is served, or it would be missing.
	if err := s.env.Redeclare(); err != nil {
		return fmt.Errorf("the slots have changed, but: %w", err)
	}
	return s.OKUnless(nil)
}

func (s *Session) planSlots(step filter.SlotStep, args [][]byte) (*filter.ChangeSlots, error) {
	if !s.env.Cluster.Divided() {
		return nil, errUndivided
	}
	slots, err := hashslot.Parse(string(args[0]))
	if err != nil {
		return nil, err
	}
	m := &filter.ChangeSlots{Step: step, Slots: *slots}
	namesOnlyPeer := step == filter.LeaveSlots || step == filter.DropSlots
	if len(args) > 1 && !namesOnlyPeer {
		err = parseMove(&m.Move, args[1])
	}
	if err == nil && (namesOnlyPeer || step == filter.ArriveSlots) {
		m.Peer = string(args[len(args)-1])
		err = s.env.Cluster.CheckMove(slots, m.Peer)
	}
	return m, err
}
