package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/server"
	"github.com/weir/weir/server/schedule"
)

// The keys "low" and "high" are in the slots that their tags give.
const (
	low, lowSlot   = "{b}low", "3300"
	high, highSlot = "{a}high", "15495"
)

// testCluster is two shards, a and b, that run in this process and share a configuration file.
type testCluster struct {
	t    *testing.T
	path string
	// filters is the rest of the file.
	filters string
	a, b    *testShard
}

type testShard struct {
	nodetest.Node
	*transcript.Client
	cluster *testCluster
	name    string
	addr    string
	url     string
	config  server.Config
}

func newTestCluster(t *testing.T) *testCluster {
	c := &testCluster{t: t, path: filepath.Join(t.TempDir(), "weir.toml")}
	c.a, c.b = c.newShard("a"), c.newShard("b")
	return c
}

// startHalves returns a cluster that is ready for use, with the lower slots on a.
func startHalves(t *testing.T) *testCluster {
	c := newTestCluster(t)
	c.start("0-8191", "8192-16383")
	mustOperate(t, "cluster", "init", "--url", c.a.url)
	return c
}

func (c *testCluster) newShard(name string) *testShard {
	port, err := launch.FreePort()
	require.NoError(c.t, err)
	s := &testShard{cluster: c, name: name, addr: "127.0.0.1:" + port, url: "redis://127.0.0.1:" + port, config: nodetest.Config(c.t)}
	s.config.Port, _ = strconv.Atoi(port)
	s.config.Reread = func() ([]schedule.Filter, error) { return schedule.Load(c.path, schedule.FollowFlags{}) }
	s.config.RereadLayout = func() (*cluster.Layout, error) { return cluster.Load(c.path) }
	return s
}

func (c *testCluster) write(slotsOfA, slotsOfB string) {
	const table = "[[shard]]\nname = %q\nslots = %q\nnodes = [%q]\n"
	text := fmt.Sprintf(table+table, "a", slotsOfA, c.a.addr, "b", slotsOfB, c.b.addr) + c.filters
	require.NoError(c.t, os.WriteFile(c.path, []byte(text), 0o600))
}

func (c *testCluster) start(slotsOfA, slotsOfB string) {
	c.write(slotsOfA, slotsOfB)
	c.a.start()
	c.b.start()
}

// divide changes the file, and has both shards read it.
func (c *testCluster) divide(slotsOfA, slotsOfB string) {
	c.write(slotsOfA, slotsOfB)
	require.NoError(c.t, c.a.Reload())
	require.NoError(c.t, c.b.Reload())
}

func (c *testCluster) move(slots string, from, to *testShard) (string, error) {
	return operate(c.t, "migrate", "--slots", slots, "--from", from.url, "--url", to.url)
}

func (c *testCluster) mustMove(slots string, from, to *testShard) string {
	c.t.Helper()
	out, err := c.move(slots, from, to)
	require.NoError(c.t, err)
	return out
}

func (c *testCluster) client() *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{c.a.addr}})
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

func (s *testShard) start() {
	t := s.cluster.t
	layout, err := s.config.RereadLayout()
	require.NoError(t, err)
	s.config.Filters, err = s.config.Reread()
	require.NoError(t, err)
	s.config.Cluster = &cluster.Options{Layout: layout, Shard: s.name}
	s.Node = nodetest.StartWith(t, s.config)
	s.Client = transcript.Dial(t, s.addr)
}

func (s *testShard) restart() {
	s.Stop()
	s.start()
}

func (s *testShard) loseDisk() {
	s.Stop()
	s.config.FS = crashfs.New()
	s.start()
}

// moved is the reply that sends a client to the shard.
func (s *testShard) moved(slot string) string { return fmt.Sprintf(`-"MOVED %s %s"`, slot, s.addr) }

// leave begins a move by hand, and returns its number.
func (s *testShard) leave(slots string, to *testShard) string {
	move := strings.TrimPrefix(s.Do("WEIR.SHARD", "LEAVE", slots, to.name), ":")
	to.Expect(fmt.Sprintf("WEIR.SHARD ARRIVE %s %s %s", slots, move, s.name), `+"OK"`)
	return move
}
