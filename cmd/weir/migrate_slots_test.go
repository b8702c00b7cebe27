package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/guard"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/local"
)

func TestSlotsMoveWithAllTheirStateAndCanComeBack(t *testing.T) {
	c := startHalves(t)
	for _, command := range []string{
		"BF.ADD " + low + " x", "GUARD.TRUST " + low, "GUARD.CONFIG " + low + " LEASE 1234", "CF.ADD {b}cuckoo x", "EXPIRE {b}cuckoo 1000",
		"GUARD.CONFIG {b}unmade MAX-LOADS 7", "BF.ADD {b}\xff\x00 x", "GUARD.CHECK {b}unmade token id", "GUARD.DONE {b}unmade token MISSING id",
	} {
		require.NotRegexp(t, "^-", c.a.Do(strings.Fields(command)...))
	}
	c.a.Expect("GUARD.CHECK {b}unmade token id", `[ +"absent" ]`)
	caching := transcript.Dial(t, c.a.addr)
	caching.Do("HELLO", "3")
	caching.Expect("CLIENT TRACKING ON", `+"OK"`)
	caching.Expect("BF.EXISTS {b}unmade id", "#f")

	assert.Contains(t, c.mustMove("3000-3999", c.a, c.b), "moved slots 3000-3999 with 3 filters")
	assert.Contains(t, caching.Receive(), "invalidate")
	c.a.restart() // with the old file
	c.a.Expect("BF.EXISTS "+low+" y", c.b.moved(lowSlot))
	c.a.Expect("DBSIZE", ":0")
	c.b.Expect("BF.MEXISTS "+low+" x y", "[ :1 :0 ]")
	assert.Regexp(t, `"trusted" :1 .*"lease" :1234 `, c.b.Do("GUARD.INFO", low))
	assert.Contains(t, c.b.Do("GUARD.INFO", "{b}unmade"), `"max-loads" :7 `)
	assert.Regexp(t, `^:(9..|1000)$`, c.b.Do("TTL", "{b}cuckoo"))
	c.b.Expect("BF.ADD "+low+" y", ":1")
	c.b.Expect("DEL {b}cuckoo", ":1")
	assert.NotContains(t, c.mustMove("3000-3999", c.a, c.b), "moved", "a second run finds nothing left")

	c.mustMove("3000-3999", c.b, c.a)
	c.a.Expect("BF.MEXISTS "+low+" x y", "[ :1 :1 ]")
	c.a.Expect("EXISTS {b}cuckoo", ":0")
	c.a.Expect("GUARD.CHECK {b}unmade token id", `[ +"load" ]`)
	c.b.Expect("BF.EXISTS "+low+" z", c.a.moved(lowSlot))
}

func TestNoAddIsLostOrUnseenWhileSlotsMove(t *testing.T) {
	c := startHalves(t)
	client := c.client()
	ctx, stop := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	var acknowledged [8]atomic.Int64
	for w := range acknowledged {
		key := fmt.Sprint("key", w)
		writers.Go(func() {
			for n := int64(0); ctx.Err() == nil; {
				if err := client.CFAdd(t.Context(), key, n).Err(); err != nil {
					// A move may outlast the wait, or the client's redirects. Either way the add was not applied.
					assert.Regexp(t, "^(NOSLOT|MOVED|ASK) ", err.Error())
					continue
				}
				found, err := client.CFExists(t.Context(), key, n).Result()
				assert.True(t, found || err != nil)
				n = acknowledged[w].Add(1)
			}
		})
	}
	for range 3 {
		for _, way := range [][2]*testShard{{c.a, c.b}, {c.b, c.a}} {
			before := acknowledged[0].Load()
			require.Eventually(t, func() bool { return acknowledged[0].Load() > before+5 }, time.Minute, time.Millisecond)
			c.mustMove("0-16383", way[0], way[1])
		}
	}
	stop()
	writers.Wait()
	for w := range acknowledged {
		key, adds := fmt.Sprint("key", w), acknowledged[w].Load()
		assert.Equal(t, adds, client.CFInfo(t.Context(), key).Val().NumItemsInserted, "none is lost or applied twice")
	}
}

func TestAWriteWaitsForAMoveAndThenGivesUp(t *testing.T) {
	c := startHalves(t)
	c.a.Expect("BF.ADD "+low+" x", ":1")
	move := c.a.leave(lowSlot, c.b)
	writer := transcript.Dial(t, c.a.addr)
	writer.Expect("BF.MEXISTS "+low+" x y", "[ :1 :0 ]")
	writer.Expect(`EVAL "return redis.call('BF.EXISTS', KEYS[1], 'x')" 1 `+low, ":1")
	writer.Expect("BF.ADD "+low+" y", `-"NOSLOT slot 3300 is moving to shard b"...`)
	writer.Expect(`EVAL "return redis.call('BF.ADD', KEYS[1], 'y')" 1 `+low, `-"NOSLOT slot 3300 is moving to shard b"...`)
	writer.Expect("BF.ADD {c}elsewhere y", ":1")
	c.b.Expect("FLUSHALL", `-"ERR slots are moving"...`)
	_, err := operate(t, "cluster", "status", "--url", c.a.url)
	require.ErrorContains(t, err, "is in a move")

	waiter := transcript.Dial(t, c.a.addr)
	waiter.Send("BF.ADD", low, "y")
	mustOperate(t, "cluster", "abort", "--url", c.a.url)
	waiter.ExpectReply(":1")
	c.a.Expect("WEIR.SHARD RELEASE "+lowSlot+" "+move, `-"ERR slot 3300 is held here"`)
	mustOperate(t, "cluster", "abort", "--url", c.b.url)
	mustOperate(t, "cluster", "status", "--url", c.a.url)
}

func TestAMoveThatWasKilledAtAnyStepIsFinishedByAnotherRun(t *testing.T) {
	for _, last := range []string{"ARRIVE", "RELEASE", "CANCEL", "ACCEPT"} {
		t.Run("after "+last, func(t *testing.T) {
			c := startHalves(t)
			c.a.Expect("BF.ADD "+low+" x", ":1")
			move := c.a.leave(lowSlot, c.b)
			step := func(s *testShard, name string) { s.Expect("WEIR.SHARD "+name+" "+lowSlot+" "+move, `+"OK"`) }
			if last != "ARRIVE" {
				c.b.Expect("WEIR.SHARD MOVER "+move, `+"OK"`)
				c.b.Expect("BF.ADD "+low+" x", ":1") // stands for the copy
				step(c.a, "RELEASE")
			}
			if last == "CANCEL" || last == "ACCEPT" {
				step(c.b, last)
			}
			c.a.restart()
			c.b.restart()
			c.mustMove(lowSlot, c.a, c.b)
			c.b.Expect("BF.MEXISTS "+low+" x y", "[ :1 :0 ]")
			c.a.Expect("DBSIZE", ":0")
		})
	}
}

func TestAMoveThatCannotBeCopiedIsUndone(t *testing.T) {
	c := startHalves(t)
	c.a.Expect("BF.RESERVE "+low+" 0.01 2000000", `+"OK"`)
	c.b.Expect("CONFIG SET maxmemory 1mb", `+"OK"`)
	_, err := c.move(lowSlot, c.a, c.b)
	require.ErrorContains(t, err, "OOM")
	c.a.Expect("BF.ADD "+low+" x", ":1")
	mustOperate(t, "cluster", "status", "--url", c.a.url)
}

func TestADeclaredFilterIsKeptByWhicheverShardHasItsSlot(t *testing.T) {
	c := newTestCluster(t)
	ids := filepath.Join(t.TempDir(), "ids.txt")
	require.NoError(t, os.WriteFile(ids, []byte("alice\n"), 0o600))
	c.filters = fmt.Sprintf("[[filter]]\nkey = %q\nfrom = %q\n", low, ids)
	c.start("0-8191", "8192-16383")
	mustOperate(t, "cluster", "init", "--url", c.a.url)
	awaitBuilt := func(s *testShard) {
		require.Eventually(t, func() bool {
			s.Expect("BF.EXISTS "+low+" alice", ":1")
			return s.Do("BF.EXISTS", low, "bob") == ":0"
		}, time.Minute, 5*time.Millisecond)
	}
	awaitBuilt(c.a)
	c.b.Expect("DBSIZE", ":0")
	assert.Contains(t, c.mustMove(lowSlot, c.a, c.b), "until its new shard has built it")
	awaitBuilt(c.b)
	c.a.Expect("DBSIZE", ":0")

	c.b.Expect("BF.ADD "+low+" carol", ":1")
	c.mustMove(lowSlot, c.b, c.a)
	assert.Contains(t, c.a.Do("BF.REBUILD", low, "STATUS"), `"added-since-rebuild" :1`, "the export lacks carol, so it must not replace the filter")
	c.a.Expect("BF.EXISTS "+low+" carol", ":1")

	c.filters = ""
	c.write("0-8191", "8192-16383")
	require.NoError(t, c.b.Reload())
	_, err := c.move(lowSlot, c.a, c.b)
	require.ErrorContains(t, err, "only one of the shards declares")
}

func TestGuardAndLocalRejectNoRowAcrossAMove(t *testing.T) {
	c := newTestCluster(t)
	sockets, err := os.MkdirTemp("", "weir") //nolint:usetesting // a socket's path must be short
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(sockets) }()
	c.a.config.UnixSocket = filepath.Join(sockets, "a")
	c.start("0-8191", "8192-16383")
	mustOperate(t, "cluster", "init", "--url", c.a.url)
	c.a.Expect("BF.ADD "+low+" 1", ":1")
	c.a.Expect("GUARD.TRUST "+low, `+"OK"`)
	shared, err := local.Open(t.Context(), "unix://"+c.a.config.UnixSocket, low)
	require.NoError(t, err)
	defer shared.Close()
	cache := redis.NewClient(&redis.Options{Addr: testserver.Redis(t).Addr})
	defer cache.Close()
	rows, err := guard.New(guard.Config{Weir: c.client(), Cache: cache, Filter: low, Local: shared, Timeout: time.Minute},
		func(_ context.Context, ids []int) (map[int]string, error) {
			return map[int]string{ids[0]: strconv.Itoa(ids[0])}, nil
		})
	require.NoError(t, err)
	defer rows.Close()
	_, err = rows.Get(t.Context(), 2)
	require.ErrorIs(t, err, guard.ErrNotFound)

	c.mustMove(lowSlot, c.a, c.b)
	c.b.Expect("BF.ADD "+low+" 2", ":1")
	row, err := rows.Get(t.Context(), 2)
	require.NoError(t, err)
	assert.Equal(t, "2", row)
	_, err = rows.Get(t.Context(), 3)
	require.ErrorIs(t, err, guard.ErrNotFound)
	for item, added := range map[string]bool{"2": true, "3": false} {
		found, err := shared.Contains(t.Context(), []byte(item))
		require.NoError(t, err)
		assert.Equal(t, added, found, item)
	}
}
