package filter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/hashslot"
)

// shard is a keyspace, and the steps that concern the slot of the key "k".
type shard struct {
	*Keyspace
	t *testing.T
}

var movingKey = Key{Name: "k"}

func newShard(t *testing.T) shard {
	ks, _ := newMemoryKeyspace(t)
	return shard{ks, t}
}

func (s shard) step(step SlotStep, move uint64) (uint64, error) {
	m := &ChangeSlots{Step: step, Move: move, Peer: "peer"}
	m.Slots.Add(hashslot.Of(movingKey.Name))
	index, err := s.Do(m)
	return uint64(index), err
}

func (s shard) must(step SlotStep, move uint64) uint64 {
	s.t.Helper()
	index, err := s.step(step, move)
	require.NoError(s.t, err)
	return index
}

func (s shard) refuses(step SlotStep, move uint64, reason string) {
	s.t.Helper()
	_, err := s.step(step, move)
	require.ErrorContains(s.t, err, reason)
}

// client commits a mutation as a client that was routed here does.
func (s shard) client(m Mutation, move uint64) (err error) {
	entry := &Entry{Mutations: []Mutation{m}, Routing: &Routing{move}}
	require.NoError(s.t, s.Commit(entry, func(tx *Tx) { err = tx.Next().Err }))
	return err
}

func (s shard) has(key Key) (found bool) {
	s.Read(func(v View) { found = v.At(key) != nil })
	return found
}

func addTo(key Key, item string) *Add {
	return &Add{Key: key, Settings: smallBloom, Items: [][]byte{[]byte(item)}}
}

func TestAWriteThatALeaveOvertakesIsNotApplied(t *testing.T) {
	s := newShard(t)
	s.must(ClaimSlots, 0)
	require.NoError(t, s.client(addTo(movingKey, "x"), 0))
	require.NoError(t, s.client(&ConfigureGuard{movingKey, DefaultGuardConfig}, 0))
	move := s.must(LeaveSlots, 0)
	for _, m := range []Mutation{addTo(movingKey, "y"), &Delete{[]Key{movingKey}}, &Trust{movingKey}} {
		assert.Equal(t, SlotError{hashslot.Of("k")}, s.client(m, 0))
	}
	require.ErrorIs(t, s.client(&Flush{}, 0), errFlushDuringMove)
	s.must(ReleaseSlots, move)
	assert.True(t, s.has(movingKey), "it is the only copy until the other shard accepts")
	s.must(ForgetSlots, move)
	assert.True(t, s.Empty())
	assert.Equal(t, SlotRecord{To: "peer"}, s.Slots().At(hashslot.Of("k")))
}

func TestSlotsAreNotReleasedAfterTheServersOwnWrite(t *testing.T) {
	s := newShard(t)
	s.must(ClaimSlots, 0)
	move := s.must(LeaveSlots, 0)
	mustDo(t, s.Keyspace, addTo(movingKey, "found by an audit"))
	s.refuses(ReleaseSlots, move, "has changed")
	move = s.must(LeaveSlots, 0)
	mustDo(t, s.Keyspace, &BeginRebuild{Key: movingKey, Settings: smallBloom})
	s.refuses(ReleaseSlots, move, "being rebuilt")
}

func TestAReleaseCanBeRepeatedWhateverHasChangedSince(t *testing.T) {
	s := newShard(t)
	s.must(ClaimSlots, 0)
	move := s.must(LeaveSlots, 0)
	s.must(ReleaseSlots, move)
	mustDo(t, s.Keyspace, addTo(movingKey, "found by an audit"))
	s.must(ReleaseSlots, move)
	s.refuses(ReleaseSlots, move+1, "is released here")
}

func TestAMoverThatWasSupersededCanDoNothing(t *testing.T) {
	giver, receiver := newShard(t), newShard(t)
	giver.must(ClaimSlots, 0)
	old, current := giver.must(LeaveSlots, 0), giver.must(LeaveSlots, 0)
	receiver.must(ArriveSlots, old)
	require.NoError(t, receiver.client(addTo(movingKey, "stale"), old))
	receiver.must(ArriveSlots, current)
	assert.False(t, receiver.has(movingKey))
	require.Error(t, receiver.client(addTo(movingKey, "stale"), old))
	for _, step := range []SlotStep{ArriveSlots, AcceptSlots, CancelSlots} {
		receiver.refuses(step, old, "is arriving here")
	}
	for _, step := range []SlotStep{ReleaseSlots, StaySlots} {
		giver.refuses(step, old, "is leaving here")
	}
	receiver.must(AcceptSlots, current)
	require.Error(t, receiver.client(addTo(movingKey, "late"), current))
}

func TestSlotsAreNotAcceptedAfterALossOfWrites(t *testing.T) {
	s := newShard(t)
	s.must(ArriveSlots, 7)
	mustDo(t, s.Keyspace, &DistrustAll{OutdatesExports: true})
	s.refuses(AcceptSlots, 7, "is absent here")
}

func TestAServerWithFiltersOfOtherSlotsCannotBecomeAShard(t *testing.T) {
	s := newShard(t)
	mustDo(t, s.Keyspace, addTo(Key{Name: "other"}, "x"))
	s.refuses(ClaimSlots, 0, `"other"`)
	s.refuses(ArriveSlots, 7, `"other"`)
	assert.Nil(t, s.Slots())
}

func FuzzSlotTable(f *testing.F) {
	table := newSlotTable(func(slot int) SlotRecord { return SlotRecord{SlotState(slot / 4000), uint64(slot / 9000), "a", "b"} })
	f.Add(codec.Append(nil, func(c *codec.Codec) { codeSlotTable(c, &table) }))
	f.Add([]byte{0})
	f.Fuzz(func(t *testing.T, data []byte) {
		var decoded, again *SlotTable
		if codec.Decode(data, func(c *codec.Codec) { codeSlotTable(c, &decoded) }) != nil {
			return
		}
		data = codec.Append(nil, func(c *codec.Codec) { codeSlotTable(c, &decoded) })
		require.NoError(t, codec.Decode(data, func(c *codec.Codec) { codeSlotTable(c, &again) }))
		require.Equal(t, decoded.Runs(), again.Runs())
	})
}
