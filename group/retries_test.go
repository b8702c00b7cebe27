package group_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/grouptest"
)

// Each test here stores five copies of an item, and deletes one.
const addFiveCopies = "CF.INSERT c ITEMS x x x x x"

// watchedConn calls afterDelete each time that a client has sent a CF.DEL, and beforeSend before all that it sends.
type watchedConn struct {
	net.Conn
	beforeSend, afterDelete func()
}

func (c watchedConn) Write(data []byte) (int, error) {
	c.beforeSend()
	if bytes.Contains(data, []byte("CF.DEL")) {
		defer c.afterDelete()
	}
	return c.Conn.Write(data)
}

// retryingClient is go-redis with its default timeouts and retries. It calls beforeRetry before it sends anything after a CF.DEL.
func retryingClient(t *testing.T, m *grouptest.Member, beforeRetry func()) *redis.Client {
	var sent bool
	client := redis.NewClient(&redis.Options{Addr: m.Addr(), Dialer: func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		beforeSend := func() {
			if sent {
				beforeRetry()
			}
		}
		return watchedConn{conn, beforeSend, func() { sent = true }}, err
	}})
	t.Cleanup(func() { _ = client.Close() })
	require.NoError(t, client.Ping(t.Context()).Err())
	return client
}

// Lookups work all along, as the voter with the stuck disk still answers heartbeats.
func TestAWriteThatNoMajorityCanStoreIsAnsweredBeforeItsClientRetries(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 2, 0)
	var stall sync.RWMutex
	stuck := g.Prepare(false)
	stuck.Disk = beforeWrites(func(vfs.FS) { stall.RLock(); defer stall.RUnlock() })
	stuck.Start()
	leader := g.Settle()
	c := leader.Dial()
	c.Expect(addFiveCopies, "?")
	g.Settle()
	for _, m := range g.Members {
		if m != leader && m != stuck {
			m.Stop()
		}
	}
	stall.Lock()
	resume := sync.OnceFunc(stall.Unlock)
	defer resume()

	client := retryingClient(t, leader, func() { t.Error("the client sent it again") })
	require.ErrorContains(t, client.CFDel(t.Context(), "c", "x").Err(), "UNCONFIRMED")
	resume()
	awaitReply(g, c, "BF.ADD later x", ":")
	c.Expect("CF.COUNT c x", ":4")
}

func TestAPipelineOfLookupsAndADeleteDeletesOnce(t *testing.T) {
	t.Parallel()
	for _, lookups := range []int{1, 100} { // the server takes the pipeline in one read, or in several
		for _, noticed := range []bool{false, true} {
			t.Run(fmt.Sprintf("lookups=%d,noticed=%v", lookups, noticed), func(t *testing.T) {
				t.Parallel()
				g := grouptest.Start(t, 1, 1)
				voter, sidecar := g.Members[0], g.Members[1]
				sidecar.Dial().Expect(addFiveCopies, "?")
				heal := func() {
					g.Heal()
					g.Settle()
				}
				pipeline := retryingClient(t, sidecar, heal).Pipeline()
				for i := range lookups {
					pipeline.CFExists(t.Context(), "c", i)
				}
				deleted := pipeline.CFDel(t.Context(), "c", "x")

				g.Cut(voter.Name, sidecar.Name) // the sidecar's writes arrive, but it does not learn so
				if noticed {
					g.Await("it notices", sidecar.Group.CutOff)
				}
				_, _ = pipeline.Exec(t.Context())
				heal()
				left := ":4"
				if redis.IsClusterDownError(deleted.Err()) { // the retry came so soon that it counted as the same pipeline
					left = ":5"
				}
				voter.Dial().Expect("CF.COUNT c x", left)
			})
		}
	}
}

func TestAHeldWriteIsDroppedOnceItsClientHasHungUp(t *testing.T) {
	t.Parallel()
	g := grouptest.Start(t, 1, 1)
	sidecar := g.Members[1]
	c := sidecar.Dial()
	c.Expect(addFiveCopies, "?")
	g.Isolate(sidecar)
	impatient := sidecar.Dial()
	impatient.Send("CF.DEL", "c", "x")
	g.Await("it is in flight", func() bool { return sidecar.Group.PendingWrites() == 1 })
	impatient.Close()
	since := sidecar.Group.Ticks()
	g.Await("it is dropped", func() bool { return sidecar.Group.PendingWrites() == 0 })
	require.Less(t, int(sidecar.Group.Ticks()-since), 40, "it was kept until it timed out")
	g.Await("the copies that were sent are lost", sidecar.Group.CutOff)
	g.Heal()
	awaitReply(g, c, "BF.ADD later x", ":")
	c.Expect("CF.COUNT c x", ":5")
}
