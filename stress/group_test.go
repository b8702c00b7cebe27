package stress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/local"
	"github.com/weir/weir/persist"
	"github.com/weir/weir/server"
)

// A cluster is three voters and two sidecars.
type cluster struct {
	*grouptest.Network
	election  time.Duration
	hasLeases bool
	addr      func(node int) string
	socket    func(node int) string
	pause     func(node int) (resume func())
	kill      func(node int, rng *rand.Rand)
	restart   func(node int)
	isolate   func(nodes []int, rng *rand.Rand)
	stop      func(node int) persist.Options
}

// inProcess gives each node a clock with its own rate. Some seeds give them different lengths of lease, and some no leases.
func inProcess(t *testing.T, seed uint64, ignoreHolders bool) cluster {
	g := grouptest.New(t, seed)
	const tick = 10 * time.Millisecond
	rng, hasLeases := rand.New(rand.NewPCG(seed, 98)), seed%5 != 2
	g.Configure = func(c *server.Config) {
		c.Group.Tick, c.Group.LogTail, c.Group.DropAfter = tick, 1<<(seed%3*6), time.Duration(1+seed%2*600)*time.Second
		c.UnixSocket, c.Group.IgnoreHolders = nodetest.SocketPath(t), ignoreHolders
		c.Group.ClockRate = []float64{0.955, 1.045}[rng.IntN(2)]
		switch {
		case !hasLeases:
			c.Group.Lease = 0
		case seed%2 == 1:
			c.Group.Lease = []time.Duration{0, 5 * tick, 10 * tick, 40 * tick}[rng.IntN(4)]
		default:
			c.Group.Lease = 30 * tick // which outlasts an election
		}
		if seed%4 == 1 {
			c.Group.BatchSize = 64 << 10 // so that a rebuild's bytes go in parts
		}
	}
	g.Grow(groupVoters, groupSize-groupVoters)
	return cluster{
		Network: g.Network, election: 20 * tick, hasLeases: hasLeases,
		addr:   func(node int) string { return g.Members[node].Addr() },
		kill:   func(node int, rng *rand.Rand) { g.Members[node].Crash(50 * rng.IntN(3)) },
		socket: func(node int) string { return g.Members[node].Config.UnixSocket },
		pause:  func(node int) func() { return g.Pause(g.Members[node].Name) },
		restart: func(node int) {
			g.Members[node].Config.UnixSocket = nodetest.SocketPath(t) // the crashed node may still be closing
			g.Members[node].Start()
		},
		isolate: func(nodes []int, rng *rand.Rand) {
			inward, outward := rng.IntN(4) > 0, rng.IntN(4) > 0
			for _, node := range nodes {
				for other, m := range g.Members {
					if inward && !slices.Contains(nodes, other) {
						g.Cut(m.Name, g.Members[node].Name)
					}
					if outward && !slices.Contains(nodes, other) {
						g.Cut(g.Members[node].Name, m.Name)
					}
				}
			}
		},
		stop: func(node int) persist.Options {
			g.Members[node].Stop()
			return persist.Options{Dir: g.Members[node].Config.Dir, FS: g.Members[node].Config.FS}
		},
	}
}

// Real processes reach each other through proxies, which cannot tell who calls. So a node is cut off from the rest in one direction.
func realProcesses(t *testing.T, seed uint64) cluster {
	network := grouptest.NewNetwork(seed)
	var servers []*launch.Server
	var first string
	var sockets [groupSize]string
	host := func(node int) {
		network.Host(fmt.Sprint(node), servers[node].GroupAddr())
	}
	for node := range groupSize {
		proxy := network.Proxy(t, fmt.Sprint(node))
		args := []string{"--group-listen", "127.0.0.1:0", "--group-advertise", proxy, fmt.Sprint("--sidecar=", node >= groupVoters)}
		sockets[node] = nodetest.SocketPath(t)
		args = append(args, "--unixsocket", sockets[node])
		if node == 0 {
			first = proxy
		} else {
			args = append(args, "--join", first)
		}
		servers = append(servers, testserver.Weir(t, args...))
		host(node)
		if node == 0 {
			require.NoError(t, servers[0].InitGroup())
		}
	}
	return cluster{
		Network: network, election: time.Second, hasLeases: true,
		socket: func(node int) string { return sockets[node] },
		pause: func(node int) func() {
			require.NoError(t, servers[node].Signal(syscall.SIGSTOP))
			return func() { require.NoError(t, servers[node].Signal(syscall.SIGCONT)) }
		},
		addr: func(node int) string { return servers[node].Addr },
		kill: func(node int, _ *rand.Rand) {
			network.Host(fmt.Sprint(node), "")
			servers[node].Kill()
		},
		restart: func(node int) {
			servers[node].Addr = "127.0.0.1:0" // another process may have taken its port
			require.NoError(t, servers[node].Restart())
			host(node)
		},
		isolate: func(nodes []int, _ *rand.Rand) {
			for _, node := range nodes {
				network.Cut(grouptest.Outside, fmt.Sprint(node))
			}
		},
		stop: func(node int) persist.Options {
			require.NoError(t, servers[node].Signal(syscall.SIGTERM))
			require.NoError(t, servers[node].Wait())
			return persist.Options{Dir: servers[node].Dir}
		},
	}
}

func TestAGroupKeepsThePromiseThroughFaults(t *testing.T) {
	for seed := range uint64(scale(3, 100)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runFaults(t, seed, inProcess(t, seed, false), scale(10, 20)) })
	}
}

func TestAGroupOfRealProcessesKeepsThePromiseThroughFaults(t *testing.T) {
	for seed := range uint64(scale(1, 5)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runFaults(t, seed, realProcesses(t, seed), scale(5, 25)) })
	}
}

func TestTheFaultsShowWritesThatDoNotWaitForHolders(t *testing.T) {
	tr, stop := startTrial(t, 0, inProcess(t, 0, true))
	defer stop()
	for faults := 0; !tr.hasMissed("socket") || runtime.GOOS == "linux" && !tr.hasMissed("shared memory"); faults++ {
		require.Less(t, faults, 100)
		tr.injectFault()
	}
}

// groupTrial is a cluster under load.
type groupTrial struct {
	cluster
	*groupHistory
	rng *rand.Rand
}

// startTrial sets the clients going, until stop.
func startTrial(t *testing.T, seed uint64, c cluster) (_ groupTrial, stop func()) {
	history := &groupHistory{t: t, began: time.Now(), outcomes: map[string]int{}, missed: map[string]string{}}
	tr := groupTrial{c, history, rand.New(rand.NewPCG(seed, 99))}
	for node := range groupSize {
		tr.restartNode(node)
	}
	tr.settle()
	require.Eventually(t, func() bool { return tr.do(0, "CF.INSERT", "counts", "ITEMS", "first") >= 0 }, time.Minute, time.Millisecond)
	require.Eventually(t, func() bool { // Shared memory rejects only what a trusted filter lacks.
		return tr.do(0, "BF.ADD", "ledger", "first") >= 0 && tr.do(0, "GUARD.TRUST", "ledger") >= 0
	}, time.Minute, time.Millisecond)
	busy, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for client := range uint64(7) {
		clients.Go(func() {
			// A steady pace keeps the history short enough to check.
			for rng, pace := rand.New(rand.NewPCG(seed, client)), time.Tick(c.election/100); busy.Err() == nil; <-pace {
				if client > 0 {
					tr.use(rng, tr.anyNode(rng))
				} else if rng.IntN(10) == 0 {
					tr.rebuild(rng)
				}
			}
		})
	}
	return tr, func() {
		cancel()
		clients.Wait()
	}
}

func runFaults(t *testing.T, seed uint64, c cluster, faults int) {
	tr, stop := startTrial(t, seed, c)
	defer stop()
	for range faults {
		tr.injectFault()
	}
	tr.healFaults()
	tr.settle()
	require.Eventually(t, tr.sawEveryCall, time.Minute, 10*time.Millisecond)
	stop()
	tr.check()
}

func (tr groupTrial) restartNode(node int) {
	ledger, err := local.Open(tr.t.Context(), "unix://"+tr.socket(node), "ledger")
	require.NoError(tr.t, err)
	tr.t.Cleanup(func() { assert.NoError(tr.t, ledger.Close()) })
	tr.lives[node].Store(&incarnation{client: dial(tr.t, tr.addr(node)), ledger: ledger})
}

func (tr groupTrial) isDown(node int) bool { return tr.lives[node].Load().dead.Load() }

// injectFault brings on one fault, and lets the group run with it for up to a few elections.
func (tr groupTrial) injectFault() {
	nodes := tr.rng.Perm(groupSize)[:1+tr.rng.IntN(2)]
	if leader := tr.find("group_role:leader"); len(leader) > 0 && tr.rng.IntN(2) == 0 && !slices.Contains(nodes, leader[0]) {
		nodes[0] = leader[0]
	}
	roll := tr.rng.IntN(9)
	if roll < 5 && tr.rng.IntN(3) > 0 || len(tr.find("group_role")) < groupSize-1 {
		tr.healFaults()
	}
	switch {
	case roll < 3:
		tr.t.Log("killing", nodes)
		for _, node := range nodes {
			tr.lives[node].Load().dead.Store(true)
			tr.kill(node, tr.rng)
		}
	case roll < 5:
		tr.t.Log("isolating", nodes)
		tr.isolate(nodes, tr.rng)
	case roll < 7:
		tr.pauseAwhile(slices.DeleteFunc(nodes, tr.isDown))
	default:
		tr.t.Log("degrading the network")
		tr.Degrade(time.Duration(tr.rng.Int64N(int64(tr.election/20))), tr.rng.Float64()/50)
	}
	tr.runFor(4 * tr.election)
	for node := range groupSize {
		if tr.rng.IntN(2) == 0 && !tr.isDown(node) { // so that those behind need a snapshot
			tr.do(node, "SAVE")
		}
	}
}

func (tr groupTrial) runFor(longest time.Duration) {
	<-time.After(time.Duration(tr.rng.Int64N(int64(longest))))
}

// pauseAwhile lets lookups queue up at the nodes, to be answered the moment that they wake.
func (tr groupTrial) pauseAwhile(nodes []int) {
	tr.t.Log("pausing", nodes)
	for _, node := range nodes {
		defer tr.pause(node)()
	}
	tr.runFor(3 * tr.election)
}

func (tr groupTrial) healFaults() {
	tr.t.Log("mending")
	tr.Heal()
	for node := range groupSize {
		if tr.isDown(node) {
			require.NoError(tr.t, tr.lives[node].Load().ledger.Close())
			tr.restart(node)
			tr.restartNode(node)
		}
	}
}

// find returns the nodes whose INFO matches.
func (tr groupTrial) find(pattern string) (nodes []int) {
	for node := range groupSize {
		if !tr.isDown(node) && regexp.MustCompile(pattern).MatchString(tr.info(node)) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (tr groupTrial) info(node int) string {
	return tr.lives[node].Load().client.Info(tr.t.Context(), "replication").Val()
}

func (tr groupTrial) settle() {
	require.Eventually(tr.t, func() bool {
		return len(tr.find(`group_state:current\s+\S+\s+group_voters:3\s+group_sidecars:2`)) == groupSize
	}, time.Minute, 10*time.Millisecond)
}

func (tr groupTrial) check() {
	t := tr.t
	assert.Empty(t, tr.missed)
	tr.awaitEmptyWindow()
	for node := range groupSize {
		for _, key := range []string{"bloom0", "bloom1", "bloom2", "ledger"} {
			tr.abortAny(node, key)
		}
	}
	for node := range groupSize {
		require.Eventually(t, func() bool { return tr.write(node, groupCall{verb: "end"}, "BF.ADD", "end", node) >= 0 }, time.Minute, time.Millisecond)
	}
	for node := range groupSize {
		for item := range 64 * 3 {
			tr.lookUp(node, fmt.Sprint("bloom", item/64), item%64)
			tr.count(node, fmt.Sprint("item", item%8))
		}
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			found, err := tr.lives[node].Load().client.BFMExists(tr.t.Context(), "ledger", tr.acked...).Result()
			require.NoError(t, err)
			assert.NotContains(tr.t, found, false)
			require.Positive(t, tr.do(node, "DBSIZE")) // so it has applied every write
		}, time.Minute, time.Millisecond)
	}
	t.Log(tr.outcomes, "ledger:", len(tr.acked))
	var digests []map[filter.Key]string
	for node := range groupSize {
		report, err := persist.Check(t.Context(), tr.stop(node))
		require.NoError(t, err)
		digests = append(digests, grouptest.Digest(report.Keyspace))
		report.Keyspace.Close()
		assert.Equal(t, digests[0], digests[node], "node %d", node)
	}
	if tr.hasLeases {
		tr.calls = byItem(tr.calls)
	}
	require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(groupModel, tr.calls, 2*time.Minute))
}
