package local

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/server"
)

const patience = 30 * time.Second

// weir is a server as a test sees it.
type weir struct {
	t      testing.TB
	socket string
	client *redis.Client
}

func needLinux(t testing.TB) {
	if runtime.GOOS != "linux" {
		t.Skip("skipped: only Linux shares memory")
	}
}

func connect(t testing.TB, socket, password string) weir {
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket, Password: password, ReadTimeout: patience})
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return weir{t, socket, client}
}

func startNode(t testing.TB, adjust ...func(*server.Config)) (weir, nodetest.Node) {
	config := nodetest.Config(t)
	config.UnixSocket = nodetest.SocketPath(t)
	for _, change := range adjust {
		change(&config)
	}
	node := nodetest.StartWith(t, config)
	return connect(t, config.UnixSocket, config.Password), node
}

func start(t testing.TB) weir {
	needLinux(t)
	w, _ := startNode(t)
	return w
}

func (w weir) do(args ...any) any {
	w.t.Helper()
	reply, err := w.client.Do(context.Background(), args...).Result()
	require.NoError(w.t, err, args[0])
	return reply
}

func item(i int) []byte { return fmt.Appendf(nil, "item-%d", i) }

func items(from, to int) (list [][]byte) {
	for i := from; i < to; i++ {
		list = append(list, item(i))
	}
	return list
}

func (w weir) send(list [][]byte, command ...any) any {
	w.t.Helper()
	for _, item := range list {
		command = append(command, item)
	}
	return w.do(command...)
}

func open(t testing.TB, address, key string) *Filter {
	f, err := Open(t.Context(), address, key)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

func (w weir) open(key string) *Filter {
	f := open(w.t, "unix://"+w.socket, key)
	awaitMemory(w.t, f)
	return f
}

// attach returns a view that nothing replaces, like that of a client that has yet to open its key again.
func attach(t *testing.T, f *Filter) *view {
	v, err := f.attach(t.Context())
	for ; err != nil; v, err = f.attach(t.Context()) {
		require.ErrorIs(t, err, errSlowAnswer)
	}
	t.Cleanup(v.retire)
	return v
}

// saysAbsent reports whether the memory alone would say so.
func saysAbsent(f *Filter, item []byte) bool {
	v := f.view.Load()
	if v == nil {
		return false
	}
	found, stands := v.contains(item)
	return stands && !found
}

// awaitMemory waits until the memory can answer without the socket.
func awaitMemory(t testing.TB, f *Filter) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, _ = f.Contains(context.Background(), []byte("absent"))
		require.NoError(c, f.Shared())
		v := f.view.Load()
		require.True(c, v != nil && v.absentStands(v.begin()))
	}, patience, 2*time.Millisecond)
}

func contains(t testing.TB, f *Filter, item []byte) bool {
	t.Helper()
	found, err := f.Contains(t.Context(), item)
	require.NoError(t, err)
	return found
}

// requireSameAnswers compares the memory, one item at a time and in a batch, with the server.
func (w weir) requireSameAnswers(f *Filter, list [][]byte) {
	w.t.Helper()
	var want []bool
	for _, answer := range w.send(list, "BF.MEXISTS", f.key).([]any) {
		want = append(want, answer.(bool))
	}
	awaitMemory(w.t, f)
	got := make([]bool, len(list))
	require.NoError(w.t, f.ContainsAll(w.t.Context(), list, got))
	require.True(w.t, slices.Equal(want, got), "in a batch")
	for i, item := range list {
		got[i] = f.view.Load().probe(item)
	}
	require.True(w.t, slices.Equal(want, got), "one at a time")
}

// readers look up the items below acknowledged, all the time, and fail the test if one is absent.
type readers struct {
	acknowledged atomic.Int64
	stop         func()
}

func startReaders(t *testing.T, f *Filter, mayFail bool) *readers {
	r := new(readers)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for _, size := range []int{1, 40} {
		running.Go(func() {
			for round := 0; ctx.Err() == nil; round++ {
				runtime.Gosched()
				end := int(r.acknowledged.Load())
				if round%2 == 1 {
					end = round * 7919 % (end + 1)
				}
				list, found := items(max(0, end-size), end), make([]bool, size)
				var err error
				if len(list) == 1 {
					found[0], err = f.Contains(ctx, list[0])
				} else {
					err = f.ContainsAll(ctx, list, found)
				}
				if !assert.NotContains(t, found[:len(list)], false, "below %d", end) || !mayFail && ctx.Err() == nil && !assert.NoError(t, err) {
					return
				}
			}
		})
	}
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	return r
}

// add sends the next items, and checks at once that the last is found.
func (r *readers) add(w weir, f *Filter, count int, command ...any) {
	w.t.Helper()
	from := int(r.acknowledged.Load())
	w.send(items(from, from+count), command...)
	r.acknowledged.Add(int64(count))
	require.False(w.t, saysAbsent(f, item(from+count-1)))
}

func TestAnswersAsTheServerDoes(t *testing.T) {
	w := start(t)
	for name, reserve := range map[string][]any{
		"small bloom":  {"BF.RESERVE", "small bloom", 0.05, 500},
		"large bloom":  {"BF.RESERVE", "large bloom", 0.01, 5_000_000},
		"small cuckoo": {"CF.RESERVE", "small cuckoo", 500},
		"large cuckoo": {"CF.RESERVE", "large cuckoo", 1_500_000},
	} {
		add := []any{"BF.MADD", name}
		if reserve[0] == "CF.RESERVE" {
			add = []any{"CF.INSERT", name, "ITEMS"}
		}
		w.do(reserve...)
		w.send(items(0, 1500), add...)
		f := w.open(name)
		w.send(items(1500, 2000), add...)
		w.requireSameAnswers(f, items(0, 4000))
		require.True(t, contains(t, f, item(0)), "the move kept it")
	}
}

func TestSharedFiltersAreStoredWhole(t *testing.T) {
	needLinux(t)
	config := nodetest.Config(t)
	config.UnixSocket = nodetest.SocketPath(t)
	node, w := nodetest.StartWith(t, config), connect(t, config.UnixSocket, "")
	for key, capacity := range map[string]int{"small": 200_000, "large": 5_000_000} {
		w.do("BF.RESERVE", key, 0.01, capacity)
		w.send(items(0, 1000), "BF.MADD", key)
		w.open(key)
		w.send(items(1000, 2000), "BF.MADD", key)
	}
	w.do("SAVE")
	f := w.open("large")
	node.Stop()
	require.False(t, saysAbsent(f, []byte("absent")))
	require.NoFileExists(t, config.UnixSocket+".shared", "so the next start need not wait")

	nodetest.StartWith(t, config)
	for _, key := range []string{"small", "large"} {
		require.NotContains(t, w.send(items(0, 2000), "BF.MEXISTS", key), false)
	}
	w.requireSameAnswers(f, items(0, 4000))
}

func TestGrowth(t *testing.T) {
	w := start(t)
	f := w.open("k")
	r := startReaders(t, f, false)
	for i := range 120 {
		r.add(w, f, 50, "BF.MADD", "k") // the first creates the key
		if i%10 == 0 {
			awaitMemory(t, f)
		}
	}
	w.requireSameAnswers(f, items(0, 12000))
}

func TestAddsDuringTheMove(t *testing.T) {
	w := start(t)
	w.do("BF.RESERVE", "k", 0.01, 30_000_000)
	opened := make(chan *Filter, 1)
	go func() {
		f, err := Open(t.Context(), "unix://"+w.socket, "k")
		assert.NoError(t, err)
		opened <- f
	}()
	added := 0
	for ; len(opened) == 0; added += 100 {
		w.send(items(added, added+100), "BF.MADD", "k")
	}
	f := <-opened
	defer f.Close()
	awaitMemory(t, f)
	for _, item := range items(0, added) {
		require.True(t, f.view.Load().probe(item))
	}
}

func TestCuckooMoves(t *testing.T) {
	w := start(t)
	w.do("CF.RESERVE", "k", 2000, "EXPANSION", 1)
	f := w.open("k")
	r := startReaders(t, f, false)
	r.add(w, f, 1000, "CF.INSERT", "k", "ITEMS")
	for round := range 150 { // Filling the table again and again moves the items that stay.
		guests := items(1e6+round*1000, 1e6+(round+1)*1000)
		if round%50 == 49 {
			guests = append(guests, items(1e8, 1e8+1000)...) // so that it grows
		}
		w.send(guests, "CF.INSERT", "k", "ITEMS")
		_, err := w.client.TxPipelined(t.Context(), func(tx redis.Pipeliner) error {
			tx.CFDel(t.Context(), "k", item(999))
			for _, guest := range guests {
				tx.CFDel(t.Context(), "k", guest)
			}
			tx.Do(t.Context(), "CF.COMPACT", "k")
			tx.CFAdd(t.Context(), "k", item(999))
			return nil
		})
		require.NoError(t, err)
	}
	w.requireSameAnswers(f, items(0, 2000))
}

func TestTheKeyIsReplaced(t *testing.T) {
	w := start(t)
	f := w.open("k")
	for name, remove := range map[string][]any{
		"deletion": {"DEL", "k"}, "rename": {"RENAME", "k", "other"}, "flush": {"FLUSHALL"}, "expiry": {"PEXPIRE", "k", 5},
	} {
		w.do("BF.ADD", "k", "old")
		awaitMemory(t, f)
		w.do(remove...)
		require.Eventually(t, func() bool { return w.do("EXISTS", "k") == int64(0) }, patience, time.Millisecond)
		w.do("BF.ADD", "k", name)
		require.True(t, contains(t, f, []byte(name)), name)
		require.False(t, contains(t, f, []byte("old")), name)
		w.do("DEL", "k")
	}

	r := startReaders(t, f, false)
	for round := range 12 { // Each new filter has all the old items, and one more.
		count := int(r.acknowledged.Load()) + 100
		if round%2 == 0 {
			w.send(items(0, count), "BF.MADD", "next")
			w.do("RENAME", "next", "k")
		} else {
			w.send(items(0, count), "CF.INSERT", "next", "ITEMS")
			w.do("COPY", "next", "k", "REPLACE")
			w.do("DEL", "next")
		}
		r.acknowledged.Store(int64(count))
		require.True(t, contains(t, f, item(count-1)))
		awaitMemory(t, f)
	}
}

func TestRejectsNeedsTrust(t *testing.T) {
	w := start(t)
	w.do("BF.RESERVE", "k", 0.0001, 10, "NONSCALING")
	w.do("BF.ADD", "k", "there")
	f := w.open("k")
	require.False(t, f.Rejects([]byte("absent")))
	w.do("GUARD.TRUST", "k")
	require.Eventually(t, func() bool { return f.Rejects([]byte("absent")) }, patience, time.Millisecond)
	require.False(t, f.Rejects([]byte("there")))
	w.send(items(0, 20), "BF.MADD", "k") // some are refused
	require.False(t, f.Rejects(item(19)))
}

func TestOverTCP(t *testing.T) {
	w, node := startNode(t)
	w.send(items(0, 1500), "CF.INSERT", "k", "ITEMS")
	f := open(t, "redis://"+node.Addr(), "k")
	require.ErrorContains(t, f.Shared(), "Unix socket")
	require.True(t, contains(t, f, item(1)))
	found := make([]bool, 3000)
	require.NoError(t, f.ContainsAll(t.Context(), items(0, 3000), found))
	for i := range found {
		require.Equal(t, i < 1500, found[i])
	}
	require.ErrorContains(t, f.ContainsAll(t.Context(), items(0, 2), found[:1]), "cannot hold")

	tcp := redis.NewClient(&redis.Options{Addr: node.Addr()})
	defer tcp.Close()
	require.ErrorContains(t, tcp.Do(t.Context(), "LOCAL.OPEN", "k").Err(), "Unix socket")
}

func TestPasswordsAndDatabases(t *testing.T) {
	needLinux(t)
	w, _ := startNode(t, func(c *server.Config) { c.Password, c.ReadPassword = "write", "read" })
	w.do("BF.ADD", "k", "x")
	w.do("COPY", "k", "copy", "DB", 3)
	_, err := Open(t.Context(), "unix://"+w.socket, "k")
	require.ErrorContains(t, err, "NOAUTH")
	require.ErrorContains(t, connect(t, w.socket, "").client.Do(t.Context(), "LOCAL.OPEN", "k").Err(), "NOAUTH")
	_, err = Open(t.Context(), "redis://:sec/ret@localhost", "k")
	require.Error(t, err)
	require.NotContains(t, err.Error(), "sec")

	f := open(t, "unix://:read@"+w.socket+"?db=3", "copy")
	awaitMemory(t, f)
	require.True(t, contains(t, f, []byte("x")))
}

func TestCloseDuringLookups(t *testing.T) {
	w := start(t)
	w.send(items(0, 1000), "BF.MADD", "k")
	for range 10 {
		f := w.open("k")
		r := startReaders(t, f, true)
		r.add(w, f, 1000, "BF.MADD", "k")
		require.NoError(t, f.Close())
		runtime.GC()
		_, err := f.Contains(t.Context(), item(1))
		require.ErrorIs(t, err, ErrClosed)
		require.False(t, f.Rejects([]byte("absent")))
		r.stop()
	}
}

func TestLookupsDoNotAllocate(t *testing.T) {
	w := start(t)
	w.send(items(0, 500), "BF.MADD", "bloom")
	w.send(items(0, 500), "CF.INSERT", "cuckoo", "ITEMS")
	list, found, ctx := items(0, 2000), make([]bool, 2000), t.Context()
	for _, key := range []string{"bloom", "cuckoo"} {
		f := w.open(key)
		require.Eventually(t, func() bool { // On a busy machine a renewal may be late, and then the socket answers.
			return testing.AllocsPerRun(20, func() {
				_, _ = f.Contains(ctx, []byte("1042"))
				_ = f.ContainsAll(ctx, list, found)
				f.Rejects([]byte("1042"))
			}) == 0
		}, patience, time.Millisecond)
	}
}

func TestLinksNoServerCode(t *testing.T) {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	for path := range strings.FieldsSeq(string(listed)) {
		if own, is := strings.CutPrefix(path, "github.com/weir/weir/"); is {
			assert.Regexp(t, `^(local|bloom|cuckoo|internal/\w+)$`, own)
		}
		assert.NotRegexp(t, "pebble|raft|prometheus", path)
	}
}
