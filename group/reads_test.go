package group

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
)

// A round's answer can be on its way while an add is acknowledged elsewhere, so a lookup that comes later needs its own.
func TestALookupWaitsForAReadIndexAskedForAfterItArrived(t *testing.T) {
	g := newScribe(t).Group
	g.Logger = slog.New(slog.DiscardHandler)
	var err error
	g.node, err = g.newNode(self{identity: identity{id: 1}, term: 2})
	require.NoError(t, err)
	done := func(r *round) bool {
		select {
		case <-r.done:
			return true
		default:
			return false
		}
	}
	applied := func(index, term uint64) {
		g.state.index, g.state.term = index, term
		g.finishRounds()
	}
	first, second, third := g.joinRound(), g.joinRound(), g.joinRound()
	require.Same(t, second, third)

	applied(5, 1)
	g.takeReadIndex(raft.ReadState{Index: 5, RequestCtx: first.id})
	require.False(t, done(first), "no entry of the current term has applied")
	applied(6, 2)
	require.True(t, done(first))

	g.takeReadIndex(raft.ReadState{Index: 5, RequestCtx: first.id})
	require.False(t, done(second), "that was the first one's answer again")
	g.takeReadIndex(raft.ReadState{Index: 7, RequestCtx: second.id})
	require.False(t, done(second))
	applied(7, 2)
	require.True(t, done(second))
}
