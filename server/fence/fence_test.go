package fence_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/testing/memlog"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/server/fence"
)

var (
	orders = filter.Key{Name: "orders"}
	plain  = filter.Key{Name: "plain"}
	passed = fence.Report{Keys: []fence.Standing{{Name: []byte(orders.Name)}}}
)

type noMarks struct{}

func (noMarks) Follow(filter.Key, uint64, func()) {}
func (noMarks) Unfollow(filter.Key)               {}
func (noMarks) SetVisible(filter.Key, uint64)     {}

// rig is a gate whose fences end when the test gives them a report.
type rig struct {
	*fence.Gate
	reports       chan fence.Report
	sent, doubted atomic.Int64
}

func newRig(t *testing.T, maxLag time.Duration) *rig {
	keyspace := memlog.Keyspace(t)
	_, err := keyspace.Do(&filter.Declare{Key: orders, Declaration: filter.Declaration{
		Settings: filter.Settings{Kind: filter.Bloom, Capacity: 100, ErrorRate: 0.01, Expansion: 2},
		Follow:   filter.Follow{Database: "shop", MaxLag: maxLag},
	}})
	require.NoError(t, err)
	r := &rig{Gate: fence.New(keyspace), reports: make(chan fence.Report)}
	require.Equal(t, []filter.Key{orders}, r.Wait(t.Context(), []filter.Key{orders, plain}), "before Run")
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		r.Run(t.Context(), fence.Config{
			Logger: slog.New(slog.DiscardHandler), Marks: noMarks{},
			OnDoubt: func(filter.Key) { r.doubted.Add(1) },
			Send: func(ctx context.Context, _ string) fence.Report {
				r.sent.Add(1)
				select {
				case report := <-r.reports:
					return report
				case <-ctx.Done():
					return fence.Report{Failure: command.Doubt{Reason: fence.FenceLate}}
				}
			},
		})
	})
	r.pass(passed)
	return r
}

func (r *rig) pass(report fence.Report) {
	r.reports <- report
	synctest.Wait()
}

// lookUp returns a channel that is told whether the gate vouched for the key.
func (r *rig) lookUp(t *testing.T) <-chan bool {
	vouched := make(chan bool, 1)
	go func() { vouched <- len(r.Wait(t.Context(), []filter.Key{orders})) == 0 }()
	synctest.Wait()
	return vouched
}

func (r *rig) awaitSent(count int64) {
	for r.sent.Load() < count {
		<-time.After(time.Millisecond) // on the test's own clock
	}
}

func TestLookupsShareAFenceThatIsSentAfterThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 0)
		assert.False(t, r.Open(0, []byte("orders")))
		assert.True(t, r.Open(0, []byte("plain")))
		assert.Equal(t, clock.Forever, r.CurrentUntil(plain))
		assert.Zero(t, r.CurrentUntil(orders))

		first := r.lookUp(t)
		r.awaitSent(2)
		second, third := r.lookUp(t), r.lookUp(t)
		r.pass(passed)
		assert.True(t, <-first)
		assert.Empty(t, second, "that fence was sent before it arrived")
		r.pass(passed)
		assert.True(t, <-second)
		assert.True(t, <-third)
		assert.EqualValues(t, 3, r.sent.Load())
	})
}

func TestALateFenceMeansMaybe(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 0)
		began := time.Now()
		assert.False(t, <-r.lookUp(t))
		assert.Equal(t, 100*time.Millisecond, time.Since(began))
		<-time.After(10 * time.Millisecond)
		assert.Equal(t, fence.FenceLate, r.Doubt(orders).Reason)

		began = time.Now()
		assert.False(t, <-r.lookUp(t))
		assert.Zero(t, time.Since(began), "later lookups do not wait")
		r.pass(passed)
		r.pass(passed)
		assert.Zero(t, r.Doubt(orders))
	})
}

func TestADoubtEndsAbsentAndIsPassedOn(t *testing.T) {
	lost := command.Doubt{Reason: fence.StreamLost, Detail: "EOF"}
	for name, report := range map[string]fence.Report{
		"of the stream": {Failure: lost},
		"of the table":  {Keys: []fence.Standing{{Name: []byte(orders.Name), Doubt: lost}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, time.Hour)
				assert.True(t, r.Open(0, []byte("orders")))
				assert.LessOrEqual(t, r.CurrentUntil(orders), clock.Now().Add(time.Hour))
				r.pass(report)
				assert.False(t, r.Open(0, []byte("orders")))
				assert.False(t, <-r.lookUp(t))
				assert.Equal(t, lost, r.Doubt(orders))
				assert.EqualValues(t, 1, r.doubted.Load())
			})
		})
	}
}

func TestAnotherMemberGetsANewFenceUnlessItAllowsAnOldOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, 0)
		ask := func(question string) fence.Report {
			reply, err := r.Answer(t.Context(), json.RawMessage(question))
			require.NoError(t, err)
			return reply.(fence.Report)
		}
		assert.Equal(t, fence.NoFollower, ask(`{"Database": "other"}`).Failure.Reason)
		assert.Positive(t, ask(`{"Database": "shop", "MaxAge": 3600000000000}`).Age)
		assert.EqualValues(t, 1, r.sent.Load())
		go func() { r.reports <- passed }()
		assert.Equal(t, passed, ask(`{"Database": "shop"}`))
		assert.EqualValues(t, 2, r.sent.Load())
	})
}
