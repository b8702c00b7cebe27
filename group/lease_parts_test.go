package group

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/internal/clock"
)

func second(n int) clock.Time { return clock.Time(0).Add(time.Duration(n) * time.Second) }

func TestAWriteIsClearedOnceEveryOtherHolderHasItOrHasRunOut(t *testing.T) {
	var overruns []uint64
	gs := newGrants(3, second(2), func(member uint64) { overruns = append(overruns, member) })
	cleared := func(now int) []uint64 {
		gs.update(second(now), 20)
		return []uint64{gs.cleared.of(1), gs.cleared.of(2), gs.cleared.of(3)}
	}
	require.Equal(t, []uint64{0, 0, 0}, cleared(1), "an earlier leader's leases may be running")
	gs.add(2, 1, grant{10, second(5)})
	gs.add(3, 1, grant{12, second(5)})
	gs.add(2, 1, grant{15, second(6)})
	gs.add(3, 1, grant{20, second(9)})
	require.Equal(t, []uint64{10, 12, 10}, cleared(2))
	gs.noteApplied(3, 18)
	require.Equal(t, []uint64{10, 18, 10}, cleared(4))
	require.Equal(t, []uint64{15, 20, 15}, cleared(5), "a grant that includes a write does not delay it")
	require.Equal(t, []uint64{20, 20, 20}, cleared(6))
	require.Equal(t, []uint64{20, 20, 20}, cleared(9))
	assert.Empty(t, gs.holders)
	assert.Equal(t, []uint64{2}, overruns)
}

func TestOnlyALeaderThatHasAppliedInItsTermGrantsLeases(t *testing.T) {
	status := raft.BasicStatus{HardState: &raftpb.HardState{Term: new(uint64(5))}, SoftState: raft.SoftState{RaftState: raft.StateLeader}}
	g := &grantor{view: newView(), longest: DefaultLease, rate: 1, raftStatus: func() raft.BasicStatus { return status }}
	g.state.lease, g.state.term = MaxLease, 4
	granted := func(member uint64) time.Duration {
		request := readRequest{wanted: time.Hour}
		g.grant(member, &request)
		return request.granted
	}
	g.beginTerm()
	require.Zero(t, granted(2), "it does not know yet what is committed")
	g.state.term = 5
	require.Equal(t, DefaultLease, granted(2))
	require.Zero(t, granted(3), "that is no member")
	g.endTerm()
	require.Zero(t, granted(2))
}

func TestOnlyTheHolderItselfGivesALeaseBack(t *testing.T) {
	gs := newGrants(3, 0, nil)
	gs.add(2, 8, grant{10, second(5)})
	gs.takeBack(2, 7)
	require.Len(t, gs.holders, 1, "that was an earlier run of the member")
	gs.takeBack(2, 8)
	require.Empty(t, gs.holders)
}

func TestOnlyWritersAreToldOfProgress(t *testing.T) {
	gs := newGrants(3, 0, nil)
	gs.add(2, 1, grant{10, second(5)})
	gs.update(second(1), 11)
	require.Equal(t, []uint64{11, 10, 10}, []uint64{gs.tell(2), gs.tell(3), gs.tell(4)})
	gs.awaited[2], gs.awaited[3] = 11, 11
	require.Empty(t, gs.untold())
	gs.noteApplied(2, 11)
	gs.update(second(1), 11)
	require.Equal(t, []uint64{3}, gs.untold())
	require.EqualValues(t, 11, gs.tell(3))
	require.Empty(t, gs.untold())
}

func TestTheLengthFallsOnlyOnceInheritedLeasesHaveRunOut(t *testing.T) {
	gs := newGrants(3, second(2), nil)
	assert.Nil(t, gs.nextLength(second(1), MaxLease, 0))
	assert.Equal(t, MaxLease, gs.nextLength(second(1), MinLease, MaxLease).lease)
	assert.Equal(t, MinLease, gs.nextLength(second(2), MaxLease, MinLease).lease)
	assert.Nil(t, gs.nextLength(second(2), MinLease, MinLease))
}

func TestANodeAsksForALeaseOnlyWhileItIsAskedAndKeepsUp(t *testing.T) {
	const length = time.Hour
	ls := &lease{view: newView(), longest: 2 * length, rate: 1, renewIn: func(time.Duration) {}}
	ls.state.lease = length
	now := clock.Now()
	request := func() time.Duration {
		now = now.Add(length)
		return ls.request(now)
	}
	ls.roundEnded(clock.Now(), 0)
	require.Zero(t, request(), "it is idle")
	require.False(t, ls.isHeld())
	require.Equal(t, length, request())
	require.Zero(t, request(), "that round has not ended")
	ls.roundEnded(clock.Now().Add(-length*95/100), length)
	require.False(t, ls.isHeld(), "the rest is the margin for drift")
	require.Zero(t, request(), "that round was slow")

	ls.roundEnded(clock.Now(), length)
	require.True(t, ls.isHeld())
	ls.tick()
	*ls.now += idleAfter
	require.Zero(t, request(), "it is idle again")

	ls.end()
	ls.roundEnded(clock.Now(), length)
	require.False(t, ls.isHeld())
	require.Zero(t, request())
}

func TestANodeAsksForALeaseOnAMachineThatHasJustStarted(t *testing.T) {
	ls := &lease{view: newView(), longest: time.Hour, keepsUp: true, wantedUntil: idleAfter}
	ls.state.lease = time.Hour
	require.Equal(t, time.Hour, ls.request(second(1)))
}

func TestARepeatedRequestAsksForNoLease(t *testing.T) {
	v, wanted := newView(), []time.Duration(nil)
	v.state.lease = MinLease
	rounds := &readRounds{
		view: v, lease: &lease{view: v, longest: MinLease, keepsUp: true, wantedUntil: idleAfter},
		askLeader: func(request readRequest) { wanted = append(wanted, request.wanted) },
	}
	rounds.join()
	rounds.askAgain()
	require.Equal(t, []time.Duration{MinLease, 0}, wanted)
}
