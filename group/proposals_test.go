package group

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/codec"
)

type fakeClient struct{ gone bool }

func (c *fakeClient) HungUp() bool { return c.gone }

// stuckProposals has a leader that logs nothing. It keeps all that was sent.
type stuckProposals struct {
	proposals
	noObserver
	sent [][]byte
}

func newStuckProposals() *stuckProposals {
	s := new(stuckProposals)
	s.proposals = proposals{
		view: newView(), batchSize: defaultBatchSize, policy: func() writePolicy { return sendWrites },
		send: func(data []byte) bool {
			s.sent = append(s.sent, data)
			return true
		},
	}
	return s
}

func (s *stuckProposals) proposalBegins(p *proposal) []*write {
	writes := s.resolve(p)
	acknowledge(writes)
	return writes
}

func (s *stuckProposals) write(client filter.Client) *write {
	w := newWrite(&filter.Entry{Client: client}, nil)
	s.add(w)
	return w
}

func (s *stuckProposals) wait(n ticks) {
	for range n {
		*s.now++
		s.tick()
	}
}

func requireAnswer(t *testing.T, w *write, want error) {
	t.Helper()
	require.Len(t, w.done, 1)
	require.ErrorIs(t, <-w.done, want)
}

func TestAClientsWriteIsAnsweredInTimeWhateverIsAheadOfIt(t *testing.T) {
	require.Equal(t, 2500*time.Millisecond, time.Duration(clientPatience)*defaultTick)
	s := newStuckProposals()
	own, queued := s.write(nil), s.write(new(fakeClient))
	s.wait(clientPatience - 1)
	require.Empty(t, queued.done)
	s.wait(1)
	requireAnswer(t, queued, filter.ErrCutOff)
	require.Empty(t, own.done)
	s.wait(ownPatience - clientPatience)
	requireAnswer(t, own, filter.ErrUnconfirmed)

	sent := s.write(new(fakeClient))
	s.wait(clientPatience)
	requireAnswer(t, sent, filter.ErrUnconfirmed)
	sends := len(s.sent)
	s.wait(clientPatience)
	require.Len(t, s.sent, sends)
}

func TestAWriteIsNotSentAfterItsClientHasHungUp(t *testing.T) {
	s := newStuckProposals()
	prompt := s.write(&fakeClient{gone: true})
	require.Len(t, s.sent, 1, "it was not held up")
	queued := s.write(&fakeClient{gone: true})
	s.wait(clientPatience - 1)
	require.Len(t, s.sent, 1)
	requireAnswer(t, prompt, filter.ErrUnconfirmed)
	requireAnswer(t, queued, filter.ErrCutOff)
}

func TestEitherVersionOfABatchMayApply(t *testing.T) {
	for version, entries := range []int{3, 2} {
		s, leaving := newStuckProposals(), new(fakeClient)
		keyspace := filter.New(nil, math.MaxInt64, time.Now)
		a := &applier{keyspace: keyspace, state: s.state, observer: s}
		s.write(nil)
		first, withdrawn, last := s.write(new(fakeClient)), s.write(leaving), s.write(nil)
		require.NoError(t, a.applyProposal(s.sent[0]))
		leaving.gone = true
		s.wait(resendEvery)
		requireAnswer(t, withdrawn, filter.ErrUnconfirmed)
		withdrawn.entry = nil // its connection reuses it

		var p proposal
		require.NoError(t, codec.Decode(s.sent[1+version], p.code))
		require.Len(t, p.entries, entries)
		require.NoError(t, a.applyProposal(s.sent[1+version]))
		require.NoError(t, a.applyProposal(s.sent[2-version]))
		require.EqualValues(t, 1+entries, keyspace.Index())
		requireAnswer(t, first, nil)
		requireAnswer(t, last, nil)
		require.Empty(t, withdrawn.done)
		keyspace.Close()
	}
}

// PendingWrites counts the node's writes that have not been answered.
func (g *Group) PendingWrites() (count int) {
	g.loop.drive(func() {
		count = len(g.loop.proposals.waiting)
		if b := g.loop.proposals.inFlight; b != nil {
			count += len(b.writes)
		}
	})
	return count
}
