//go:build linux

package load_test

import (
	"context"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/weir/weir/bench/load"
)

// exactServer keeps real sets, so every answer is known.
type exactServer struct {
	sync.Mutex
	sets        map[string]map[string]bool
	items, ones uint64
	addr        string
}

func (s *exactServer) handle(conn redcon.Conn, command redcon.Command) {
	s.Lock()
	defer s.Unlock()
	name, key, items := string(command.Args[0]), string(command.Args[1]), command.Args[2:]
	if key == "broken" {
		conn.WriteError("ERR broken")
		return
	}
	if s.sets[key] == nil {
		s.sets[key] = map[string]bool{}
	}
	if strings.HasPrefix(name, "BF.M") {
		conn.WriteArray(len(items))
	}
	for _, item := range items {
		answer := s.sets[key][string(item)]
		if strings.HasSuffix(name, "ADD") {
			answer, s.sets[key][string(item)] = !answer, true
		}
		s.items++
		if answer {
			s.ones++
			conn.WriteInt(1)
		} else {
			conn.WriteInt(0)
		}
	}
}

// start returns a server, and a function that runs a workload and checks its counts against the server's.
func start(t *testing.T) (*exactServer, func(load.Workload) (load.Result, error)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &exactServer{sets: map[string]map[string]bool{}, addr: listener.Addr().String()}
	go func() { _ = redcon.Serve(listener, s.handle, nil, nil) }()
	return s, func(w load.Workload) (load.Result, error) {
		result, err := load.Run(t.Context(), s.addr, w)
		s.Lock()
		defer s.Unlock()
		assert.Equal(t, s.items, result.Items)
		assert.Equal(t, s.ones, result.Ones)
		s.items, s.ones = 0, 0
		return result, err
	}
}

func workload(pipeline int, commands ...load.Command) load.Workload {
	return load.Workload{Commands: commands, Pipeline: pipeline, Connections: 3}
}

func TestInOrderSendsEachIDOnceToItsKey(t *testing.T) {
	server, run := start(t)
	result, err := run(workload(2, load.Command{Words: "BF.MADD k", Items: 10, From: 100, Count: 1010, InOrder: true, Keys: 5, IDsPerKey: 10}))
	require.NoError(t, err)
	assert.EqualValues(t, 1000, result.Ones)
	assert.Positive(t, result.P99)
	assert.Len(t, server.sets, 5)
	assert.Len(t, server.sets["kaaaaaaab"], 200)
	assert.Contains(t, server.sets["kaaaaaaab"], load.Item(110))
	assert.Equal(t, "user:id:aaaaaago", load.Item(110))
}

func TestRandomLookupsCoverTheirRangeEvenly(t *testing.T) {
	_, run := start(t)
	_, err := run(workload(1, load.Command{Words: "BF.MADD k", Items: 100, Count: 1000, InOrder: true}))
	require.NoError(t, err)
	result, err := run(workload(64,
		load.Command{Words: "BF.ADD k", Items: 1, From: 2000, Count: 6400, InOrder: true},
		load.Command{Words: "BF.EXISTS k", Items: 1, Count: 2000}))
	require.NoError(t, err)
	assert.EqualValues(t, 12800, result.Items)
	assert.InDelta(t, 6400+3200, result.Ones, 200)
}

func TestLookupsFindItemsOfAnyLength(t *testing.T) {
	for _, lengths := range [][]int{{4}, {200}, {8, 36, 9, 64}} {
		server, run := start(t)
		_, err := run(workload(2, load.Command{Words: "BF.MADD k", Items: 10, Count: 1000, InOrder: true, Lengths: lengths}))
		require.NoError(t, err)
		counts := map[int]int{}
		for item := range server.sets["k"] {
			counts[len(item)]++
		}
		for _, length := range lengths {
			assert.Equal(t, 1000/len(lengths), counts[length])
		}
		w := workload(8, load.Command{Words: "BF.MEXISTS k", Items: 100, Count: 1000, Lengths: lengths})
		w.Duration = 20 * time.Millisecond
		result, err := run(w)
		require.NoError(t, err)
		assert.Equal(t, result.Items, result.Ones)
	}
}

func TestSameIDsRepeatTheCommandBefore(t *testing.T) {
	_, run := start(t)
	w := workload(8,
		load.Command{Words: "BF.ADD k", Items: 1, Count: 1 << 32},
		load.Command{Words: "BF.EXISTS k", Items: 1, Count: 1 << 32, SameIDs: true})
	w.Duration = 20 * time.Millisecond
	result, err := run(w)
	require.NoError(t, err)
	assert.InEpsilon(t, result.Items, result.Ones, 0.001)
}

func TestPaceSendsThroughAStallAndCountsAllOfIt(t *testing.T) {
	const stall = 200 * time.Millisecond
	server, _ := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	server.Lock()
	time.AfterFunc(stall, func() { cancel(); server.Unlock() })
	timings, err := load.Pace(ctx, server.addr, 1,
		load.Stream{Command: load.Command{Words: "BF.MADD k", Items: 10, Count: 1 << 20, InOrder: true}, Interval: time.Millisecond})
	require.NoError(t, err)
	adds := timings[0]
	require.Greater(t, len(adds.Waits), 1, "a client that waited for each reply would have sent one")
	assert.EqualValues(t, 10*len(adds.Waits), adds.Items)
	assert.Equal(t, adds.Items, adds.Ones)
	assert.GreaterOrEqual(t, adds.Quantile(1), time.Duration(len(adds.Waits)-1)*time.Millisecond/2)
}

func TestDurationEndsARun(t *testing.T) {
	_, run := start(t)
	w := workload(8, load.Command{Words: "BF.MEXISTS k", Items: 111, Count: 1000})
	w.Duration = 50 * time.Millisecond
	result, err := run(w)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, result.Elapsed, w.Duration)
	assert.Zero(t, result.Ones)
}

func TestErrorReplyFailsARun(t *testing.T) {
	_, run := start(t)
	_, err := run(workload(1, load.Command{Words: "BF.EXISTS broken", Items: 1, Count: 10}))
	require.ErrorContains(t, err, "ERR broken")
}

func TestAnInterruptedRunCountsOnlyWhatWasAnswered(t *testing.T) {
	server, _ := start(t)
	w := workload(1, load.Command{Words: "BF.MADD k", Items: 10, Count: 1000, InOrder: true})
	var stored map[string]bool
	w.Interrupt = func() {
		server.Lock()
		defer server.Unlock()
		stored = maps.Clone(server.sets["k"])
	}
	result, err := load.Run(t.Context(), server.addr, w)
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(stored), 970)
	assert.Less(t, result.Items, uint64(1000))
	for id := range result.Items {
		require.Contains(t, stored, load.Item(id))
	}
}
