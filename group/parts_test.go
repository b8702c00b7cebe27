package group

import (
	"bytes"
	"io"
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
)

var discard = slog.New(slog.DiscardHandler)

// newView is that of voter 1, whose build has level 2, in a group with sidecar 2.
func newView() view {
	members := []member{{profile: profile{ID: 1}, votes: true}, {profile: profile{ID: 2, Sidecar: true}}}
	return view{me: &localNode{identity: identity{id: 1}, build: build{"v2", 2}}, state: &state{members: members}, now: new(ticks)}
}

func isDone(r *round) bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// A round's answer can be on its way while an add is acknowledged elsewhere, so a lookup that comes later needs its own.
func TestALookupWaitsForAReadIndexAskedForAfterItArrived(t *testing.T) {
	v := newView()
	rounds := &readRounds{view: v, lease: &lease{view: v}, askLeader: func(readRequest) {}, onConfirmed: func() {}}
	echo := func(r *round) []byte { return codec.Append(nil, (&readRequest{serial: r.id}).code) }
	applied := func(index, term uint64) {
		rounds.state.index, rounds.state.term = index, term
		rounds.finishApplied()
	}
	first, second, third := rounds.join(), rounds.join(), rounds.join()
	require.Same(t, second, third)

	applied(5, 1)
	rounds.answer(echo(first), 5, 2)
	require.False(t, isDone(first), "no entry of the current term has applied")
	applied(6, 2)
	require.True(t, isDone(first))

	rounds.answer(echo(first), 5, 2)
	require.False(t, isDone(second), "that was the first one's answer again")
	rounds.answer(echo(second), 7, 2)
	require.False(t, isDone(second))
	applied(7, 2)
	require.True(t, isDone(second))
}

func TestAFailedWriteSaysWhetherItMayHaveApplied(t *testing.T) {
	policy, sends := sendWrites, 0
	ps := &proposals{
		view: newView(), batchSize: defaultBatchSize, policy: func() writePolicy { return policy },
		send: func([]byte) bool {
			sends++
			return true
		},
	}
	sent, waiting := newWrite(new(filter.Entry), nil), newWrite(new(filter.Entry), nil)
	ps.add(sent)
	ps.add(waiting)
	require.Equal(t, 1, sends)
	*ps.now += resendEvery
	ps.tick()
	require.Equal(t, 2, sends)

	policy = failWrites
	ps.tick()
	require.ErrorIs(t, <-sent.done, filter.ErrUnconfirmed)
	require.ErrorIs(t, <-waiting.done, filter.ErrCutOff)
}

func TestTheLevelRisesOnlyWhenEveryMemberHasJustReportedIt(t *testing.T) {
	ms := newMembership(newView(), discard, 1000)
	require.Nil(t, ms.levelRise(), "the sidecar was never heard")
	ms.hear(wire.Route{From: 2})
	require.Nil(t, ms.levelRise(), "it is the first release")
	ms.hear(wire.Route{From: 2, Version: "v3", Level: 3})
	rise := ms.levelRise()
	require.Equal(t, &change{action: raiseLevel, level: groupLevel{"v2", 2}}, rise)
	*ms.now += silentAfter
	require.Nil(t, ms.levelRise(), "it may come back as any version")

	ms.state.apply(*rise)
	require.Nil(t, ms.state.apply(change{action: addMember, profile: profile{ID: 3}}), "it was proposed before the rise")
	require.NotNil(t, ms.state.apply(change{action: addMember, profile: profile{ID: 3}, level: rise.level}))
}

func TestRecordsAtTheReleasedLevelDoNotMentionIt(t *testing.T) {
	level := groupLevel{"v1.1", filter.ReleasedLevel}
	require.Equal(t, "\x05\x02\x00\x00", string(codec.Append(nil, (&state{index: 5, term: 2, level: level}).code)))
	require.Equal(t, strings.Repeat("\x00", 12), string(codec.Append(nil, (&change{level: level}).code)))
}

// stepRecorder is a logBatch that notes what is done to it.
type stepRecorder []string

func (r *stepRecorder) note(step string)        { *r = append(*r, step) }
func (r *stepRecorder) SetEntry(uint64, []byte) { r.note("set") }
func (r *stepRecorder) DeleteEntry(uint64)      { r.note("delete") }
func (r *stepRecorder) SetSelf([]byte)          {}
func (r *stepRecorder) Commit()                 { r.note("sync") }

func TestTheLogWriterSyncsOnceBeforeItAnswers(t *testing.T) {
	steps := new(stepRecorder)
	w := newLogWriter(steps, selfRecord{}, 0, nil, func([]logJob) { steps.note("answer") })
	entryAt := func(index uint64) logJob {
		return logJob{write: &raftpb.Message{Entries: []*raftpb.Entry{{Index: &index}}}}
	}
	require.NoError(t, w.write([]logJob{entryAt(1), entryAt(2)}))
	require.NoError(t, w.write([]logJob{{write: &raftpb.Message{Commit: new(uint64(1))}}}))
	require.Equal(t, stepRecorder{"set", "set", "sync", "answer", "answer"}, *steps)
}

func TestTheApplierSkipsAResendAndStopsAtWhatIsTooNew(t *testing.T) {
	v, keyspace := newView(), filter.New(nil, math.MaxInt64, time.Now)
	defer keyspace.Close()
	a := &applier{keyspace: keyspace, state: v.state, build: v.me.build, observer: noObserver{}}
	apply := func(number uint64, entry *filter.Entry) error {
		p := proposal{member: 2, serial: serial{1, number}, entries: [][]byte{entry.Append(nil)}}
		return a.apply([]*raftpb.Entry{{Index: new(v.state.index + 1), Data: p.encode()}}, nil)
	}
	require.NoError(t, apply(1, new(filter.Entry)))
	require.NoError(t, apply(1, new(filter.Entry)))
	require.EqualValues(t, 1, keyspace.Index())

	require.ErrorContains(t, apply(2, &filter.Entry{Rules: filter.NewestLevel + 1}), "needs a newer weir; this node runs weir v2")
	_, err := a.Pause(func([]byte) { t.Error("a snapshot was taken") })
	require.ErrorIs(t, err, codec.ErrNewer)
}

type fakeImport struct {
	importedFilters
	discarded bool
}

func (f *fakeImport) Discard() { f.discarded = true }

func TestASnapshotArrivesWholeAndIsDiscardedIfUnwanted(t *testing.T) {
	var stored bytes.Buffer
	imported := new(fakeImport)
	receiver := &snapshotReceiver{
		build: build{"v2", 2}, logger: discard,
		store: func(_ []byte, filters io.Reader) (importedFilters, error) {
			_, err := stored.ReadFrom(filters)
			return imported, err
		},
		offer: func(m *raftpb.Message, _ *receivedSnapshot) bool {
			require.EqualValues(t, 9, m.GetSnapshot().GetMetadata().GetIndex())
			return false
		},
	}
	sent := state{index: 9}
	sender := newSnapshotSender(newLifecycle(time.Millisecond), discard,
		func() ([]byte, io.ReadCloser, error) {
			return codec.Append(nil, sent.code), io.NopCloser(strings.NewReader("filters")), nil
		},
		func(_ uint64, body io.Reader) error { return receiver.receive("leader:1", body) })
	require.Equal(t, raft.SnapshotFinish, sender.send(new(raftpb.Message), false))
	require.Equal(t, "filters", stored.String())
	require.True(t, imported.discarded)

	sent.level = groupLevel{"v3", 3}
	require.ErrorContains(t, sender.transfer(new(raftpb.Message)), "upgraded to weir v3 (level 3), and this node runs weir v2")
}
