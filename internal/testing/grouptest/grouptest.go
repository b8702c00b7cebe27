// Package grouptest runs a group inside the test's own process, on a network and disks that can fail.
package grouptest

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/group"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/server"
)

// Secret is every test group's.
const Secret = "a secret for tests only"

var credentials = sync.OnceValues(func() (wire.Credentials, error) { return wire.NewCredentials(Secret) })

// Group is some members and their network. Its methods are for the test's own goroutine.
type Group struct {
	*Network
	Members []*Member
	// Configure, if set, changes each new member's configuration.
	Configure func(*server.Config)

	t       testing.TB
	closing sync.WaitGroup
}

// Member is a node that can be stopped and started again.
type Member struct {
	*server.Node // nil while it is down
	Name         string
	Config       server.Config
	// Founds means that the member's next start in a group is followed by "weir group init".
	Founds bool
	// Disk, if set, wraps the member's file system.
	Disk  func(vfs.FS) vfs.FS
	group *Group
}

// New returns a group without members, which stop when the test ends.
func New(t testing.TB, seed uint64) *Group {
	g := &Group{Network: NewNetwork(seed), t: t}
	t.Cleanup(func() {
		for _, m := range g.Members {
			m.Crash(0)
		}
		g.closing.Wait()
	})
	return g
}

// Start returns a group whose members are all current, voters first.
func Start(t testing.TB, voters, sidecars int) *Group {
	g := New(t, 0)
	g.Grow(voters, sidecars)
	return g
}

// Grow adds members, and waits until they are current and the voters vote.
func (g *Group) Grow(voters, sidecars int) {
	g.t.Helper()
	for i := range voters + sidecars {
		g.Prepare(i >= voters).Start()
	}
	g.Settle()
}

// Prepare returns a member that has not started. The first will found the group, and any other join through those before it.
func (g *Group) Prepare(sidecar bool) *Member {
	secret, err := credentials()
	require.NoError(g.t, err)
	m := &Member{Name: fmt.Sprintf("node%d:1", len(g.Members)), Config: nodetest.Config(g.t), Founds: len(g.Members) == 0, group: g}
	m.Config.Logger = slog.New(slog.NewTextHandler(g.t.Output(), nil)).With("node", m.Name)
	m.Config.Group = &server.GroupConfig{Listen: "127.0.0.1:0", Options: group.Options{
		Credentials: secret, Address: m.Name, Sidecar: sidecar, Tick: 25 * time.Millisecond, Lease: group.DefaultLease / 2,
	}}
	for _, other := range g.Members {
		m.Config.Group.Join = append(m.Config.Group.Join, other.Name)
	}
	g.Members = append(g.Members, m)
	if g.Configure != nil {
		g.Configure(&m.Config)
	}
	return m
}

// Await waits for a condition, far longer than any should take.
func (g *Group) Await(what string, done func() bool) {
	g.t.Helper()
	require.Eventually(g.t, done, time.Minute, 5*time.Millisecond, what)
}

// Settle waits until every running member is current, has its role and is at one position, and returns the leader.
func (g *Group) Settle() (leader *Member) {
	g.t.Helper()
	g.Await("the group settles", func() bool {
		leader = nil
		positions := map[uint64]bool{}
		for _, m := range g.Members {
			if m.Node == nil {
				continue
			}
			err, status := m.Group.Confirm(), m.Group.Status()
			positions[status.Applied] = true
			if err != nil || status.Role == "joining" || m.Keyspace.Withheld() {
				return false
			}
			if status.Role == "leader" {
				leader = m
			}
		}
		return leader != nil && len(positions) == 1
	})
	return leader
}

// Isolate cuts some members off from the rest.
func (g *Group) Isolate(members ...*Member) {
	inside := map[*Member]bool{}
	for _, m := range members {
		inside[m] = true
	}
	for _, from := range g.Members {
		for _, to := range g.Members {
			if inside[from] != inside[to] {
				g.Cut(from.Name, to.Name)
			}
		}
	}
}

// Start starts the member, or starts it again on the same disk.
func (m *Member) Start() *Member {
	m.group.t.Helper()
	require.NoError(m.group.t, m.TryStart())
	return m
}

// TryStart is Start for a member that may be refused.
func (m *Member) TryStart() error {
	var n *server.Node
	config := m.Config
	if m.Disk != nil {
		config.FS = m.Disk(config.FS)
	}
	if config.Group != nil {
		config.Group = new(*config.Group)
		config.Group.Dial = func(ctx context.Context, network, to string) (net.Conn, error) {
			return m.group.Dialer(config.Group.Address, n.GroupAddr())(ctx, network, to)
		}
	}
	n, err := server.Start(context.Background(), config)
	if err != nil {
		return err
	}
	if config.Group != nil {
		m.group.Host(m.Name, n.GroupAddr())
	}
	m.Node = n
	err = n.Load()
	if err == nil && m.Founds && config.Group != nil {
		m.Founds = false
		err = n.InitGroup(context.Background())
	}
	if err != nil {
		m.Stop()
	}
	return err
}

// Stop stops the member cleanly.
func (m *Member) Stop() {
	assert.NoError(m.group.t, m.Close())
	m.group.Host(m.Name, "")
	m.Node = nil
}

// Crash cuts the member's power, if it is running. A percentage of what it had not synced survives.
func (m *Member) Crash(unsyncedPercent int) {
	if m.Node == nil {
		return
	}
	m.group.Host(m.Name, "")
	m.Config.FS = m.Config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: m.group.newRNG()})
	old := m.Node
	m.group.closing.Go(func() { assert.NoError(m.group.t, old.Close()) })
	m.Node = nil
}

// Dial connects to the member as a client.
func (m *Member) Dial() *transcript.Client { return transcript.Dial(m.group.t, m.Addr()) }
