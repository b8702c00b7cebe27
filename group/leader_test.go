package group

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/raftlog"
	"github.com/weir/weir/group/wire"
)

// NearlyFull reports whether the node has found its disk so.
func (g *Group) NearlyFull() bool { return g.disk.NearlyFull() }

type emptyDisk struct{}

func (emptyDisk) ReadLog(_, _ uint64, _ func(uint64, []byte) error) error { return nil }

// handLoop is the loop of member 1. A test is its clock, its disk and its network.
type handLoop struct {
	*loop
	sent []*raftpb.Message
	full bool
}

func newHandLoop(t *testing.T, members ...member) *handLoop {
	h, options := new(handLoop), Options{}
	options.setDefaults()
	life := newLifecycle(time.Millisecond)
	t.Cleanup(func() { life.cancel(nil) })
	h.loop = newLoop(options, loopEnv{
		steady: filter.New(nil, 0, time.Now),
		me:     newView().me, life: life, logger: discard, clock: time.Now,
		send:         func(m *raftpb.Message) { h.sent = append(h.sent, m) },
		nearlyFull:   func() bool { return h.full },
		reserveSpace: func(int, bool) error { return nil },
		whileLeading: func(context.Context) {}, onCutOff: func() {},
	})
	log, err := raftlog.Load(emptyDisk{}, 1, 1, defaultLogCache)
	require.NoError(t, err)
	require.NoError(t, h.start(records{self: selfRecord{term: 1, commit: 1}, state: &state{index: 1, term: 1, members: members}, log: log}))
	return h
}

func voter(id uint64) member   { return member{profile: profile{ID: id}, votes: true} }
func sidecar(id uint64) member { return member{profile: profile{ID: id, Sidecar: true}} }

func (h *handLoop) wait(n ticks) {
	for range n {
		h.tick()
		h.logWritten(h.toDisk.take(nil))
	}
}

func TestAVoterWithAFullDiskStandsForElectionLast(t *testing.T) {
	for _, full := range []bool{false, true} {
		h := newHandLoop(t, voter(1), voter(2), voter(3))
		h.full = full
		stood := func() bool {
			return slices.ContainsFunc(h.sent, func(m *raftpb.Message) bool { return m.GetType() == raftpb.MsgPreVote })
		}
		h.wait(2 * electionAfter)
		require.Equal(t, !full, stood())
		h.wait(standBackFor)
		require.True(t, stood())
	}
}

func TestPacingWaitsForASlowMemberAndOnlyOnceForADeadOne(t *testing.T) {
	h := newHandLoop(t, voter(1), sidecar(2), sidecar(3))
	h.campaignIfAlone()
	h.wait(reviewEvery)
	stores := func(id uint64) {
		reply := &raftpb.Message{Type: raftpb.MsgAppResp.Enum(), From: &id, To: new(uint64(1)), Term: new(uint64(2)), Index: new(h.log.Last())}
		require.NoError(t, h.receive(wire.Route{From: id}, []*raftpb.Message{reply}))
	}
	sendChunk := func() {
		before := h.log.Last()
		h.drive(func() { require.NoError(t, h.raft.Step(h.proposalMessage(new(raftpb.Entry)))) })
		h.wait(1)
		require.Greater(t, h.raft.BasicStatus().GetCommit(), before)
	}
	waits := func() bool {
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		return h.awaitFollowers(ended) != nil
	}
	stores(2)
	stores(3)
	require.False(t, waits())

	sendChunk()
	stores(2)
	h.wait(readPatience / 2)
	require.True(t, waits(), "3 may only be slow")
	h.wait(readPatience / 2)
	require.False(t, waits(), "3 is cut off")

	sendChunk()
	require.True(t, waits())
	stores(2)
	require.False(t, waits())

	stores(3)
	sendChunk()
	stores(2)
	require.True(t, waits(), "3 has caught up")
}

func TestAVotersSnapshotDoesNotWaitForSidecars(t *testing.T) {
	const voterID = 100
	arrived, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	sender := newSnapshotSender(newLifecycle(time.Millisecond), discard,
		func() ([]byte, io.ReadCloser, error) { return nil, io.NopCloser(strings.NewReader("")), nil },
		func(to uint64, _ io.Reader) error {
			if to != voterID {
				arrived <- struct{}{}
				<-release
			}
			return nil
		})
	for range maxSending {
		go sender.send(new(raftpb.Message), true)
		<-arrived
	}
	require.Equal(t, raft.SnapshotFinish, sender.send(&raftpb.Message{To: new(uint64(voterID))}, false))
}
