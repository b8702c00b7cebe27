package stress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
)

// upgradedFamilies name both the two filters and their commands.
var upgradedFamilies = []string{"BF", "CF"}

// upgradeMember is a member's process, whose program an upgrade replaces.
type upgradeMember struct {
	*launch.Server
	client *redis.Client
}

// upgrade is a group that takes writes while its members change from one build to another.
type upgrade struct {
	t       *testing.T
	members []upgradeMember
	voters  []string // their group addresses
	jobs    int

	// Items are numbered from 0. Each is in the rebuilds' source from before its add is sent.
	sent         atomic.Int64
	mu           sync.Mutex
	acknowledged []any
}

func (u *upgrade) start(program string, sidecar bool) upgradeMember {
	port, err := launch.FreePort()
	require.NoError(u.t, err)
	address := net.JoinHostPort("127.0.0.1", port)
	server := testserver.WeirFrom(u.t, program, "--group-listen", address, "--join", strings.Join(u.voters, ","), fmt.Sprint("--sidecar=", sidecar))
	m := upgradeMember{server, dial(u.t, server.Addr)}
	u.awaitCurrent(m)
	if !sidecar {
		u.voters = append(u.voters, address)
	}
	return m
}

func (u *upgrade) eventually(what string, attempt func() error) {
	u.t.Helper()
	require.EventuallyWithT(u.t, func(t *assert.CollectT) { assert.NoError(t, attempt()) }, 2*time.Minute, 10*time.Millisecond, what)
}

func (u *upgrade) replication(m upgradeMember, field string) string {
	return m.client.InfoMap(u.t.Context(), "replication").Item("Replication", field)
}

func (u *upgrade) awaitCurrent(m upgradeMember) {
	u.eventually("a member catches up", func() error {
		if role, state := u.replication(m, "group_role"), u.replication(m, "group_state"); role == "joining" || state != "current" {
			return fmt.Errorf("its role is %q and its state %q", role, state)
		}
		return nil
	})
}

func (u *upgrade) acknowledgedItems() []any {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clip(u.acknowledged)
}

// lookUp fails the test if a member denies one of the items. It returns an error if the member does not answer.
func (u *upgrade) lookUp(m upgradeMember, items []any) error {
	for _, family := range upgradedFamilies {
		found, err := m.client.Do(u.t.Context(), append(command(family+".MEXISTS", family), items...)...).BoolSlice()
		if err != nil {
			return err
		}
		if i := slices.Index(found, false); i >= 0 {
			u.t.Errorf("%s says that acknowledged item %v is absent from %s", m.Addr, items[i], family)
		}
	}
	return nil
}

// write adds items through random members until ctx ends, and at once looks each up through all of them.
func (u *upgrade) write(ctx context.Context, rng *rand.Rand) {
	for ctx.Err() == nil {
		item, m := u.sent.Add(1)-1, u.members[rng.IntN(len(u.members))]
		if m.client.BFAdd(ctx, "BF", item).Err() != nil || m.client.CFAdd(ctx, "CF", item).Err() != nil {
			continue
		}
		u.mu.Lock()
		u.acknowledged = append(u.acknowledged, item)
		u.mu.Unlock()
		for _, reader := range u.members {
			_ = u.lookUp(reader, []any{item}) // It may be restarting.
		}
	}
}

// checkAfterMoreWrites waits for more adds to be acknowledged, and then looks up all so far on each member.
func (u *upgrade) checkAfterMoreWrites(members ...upgradeMember) {
	wanted := len(u.acknowledgedItems()) + scale(50, 2000)
	require.Eventually(u.t, func() bool { return len(u.acknowledgedItems()) >= wanted }, 5*time.Minute, 10*time.Millisecond, "the group takes writes")
	for _, m := range members {
		u.eventually("a member answers", func() error { return u.lookUp(m, u.acknowledgedItems()) })
	}
}

// rebuildAround begins to rebuild both filters through a member, calls during, and then commits.
func (u *upgrade) rebuildAround(m upgradeMember, during func()) {
	u.jobs++
	send := func(action string, args ...any) {
		for _, family := range upgradedFamilies {
			words := append(command(family+".REBUILD", family, action, u.jobs), args...)
			u.eventually(action, func() error { return m.client.Do(u.t.Context(), words...).Err() })
		}
	}
	send("BEGIN")
	var source []any
	for item := range u.sent.Load() {
		source = append(source, item)
	}
	send("ADD", append(command(0), source...)...)
	during()
	send("COMMIT", len(source), "FORCE")
}

// checkVersions asks an upgraded member for the group's status, in which only the upgraded members have a version.
func (u *upgrade) checkVersions(asked upgradeMember, current string) {
	statuses, err := asked.client.Do(u.t.Context(), "WEIR.GROUP", "STATUS").Slice()
	require.NoError(u.t, err)
	versions := map[any]any{}
	for _, status := range statuses {
		fields := status.([]any) // in RESP2, names and values take turns
		value := func(name any) any { return fields[slices.Index(fields, name)+1] }
		versions[value("id")] = value("version")
	}
	for _, m := range u.members {
		assert.Equal(u.t, m.Program == current, versions[u.replication(m, "group_member_id")] != "")
	}
}

// joinAndLeave has a new sidecar take the leader's snapshot, and checks that it holds every item.
func (u *upgrade) joinAndLeave(program string) {
	m := u.start(program, true)
	u.checkAfterMoreWrites(m)
	require.NoError(u.t, u.members[0].client.Do(u.t.Context(), "WEIR.GROUP", "REMOVE", u.replication(m, "group_member_id")).Err())
	m.Kill()
}

// next chooses a member that still runs the released program, and has the role if any such member does.
func (u *upgrade) next(released, role string) int {
	chosen := -1
	for i, m := range u.members {
		if m.Program == released && (chosen < 0 || u.replication(m, "group_role") == role) {
			chosen = i
		}
	}
	return chosen
}

func TestUpgradeFromTheRelease(t *testing.T) {
	released, current := testserver.ReleasedBinary(t), testserver.WeirBinary(t)
	orders := [][]string{
		{"follower", "leader", "follower", "sidecar"},
		{"leader", "leader", "leader", "sidecar"},
		{"sidecar", "follower", "follower", "leader"},
	}
	for _, signal := range scale([]os.Signal{os.Interrupt}, []os.Signal{os.Interrupt, os.Kill}) {
		for _, order := range scale(orders[:1], orders) {
			t.Run(fmt.Sprint(signal, order), func(t *testing.T) { upgradeInOrder(t, released, current, order, signal) })
		}
	}
}

func upgradeInOrder(t *testing.T, released, current string, roles []string, stop os.Signal) {
	u := &upgrade{t: t}
	for i := range 4 {
		u.members = append(u.members, u.start(released, i == 3))
	}
	// The filters start small, so that both builds grow them. So low an error rate cannot hide a lost add.
	require.NoError(t, u.members[0].client.Do(t.Context(), "BF.RESERVE", "BF", 1e-6, 16).Err())
	require.NoError(t, u.members[0].client.Do(t.Context(), "CF.RESERVE", "CF", 16, "ERROR", 1e-4).Err())

	writing, stopWriting := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer stopWriting()
	for seed := range uint64(3) {
		writers.Go(func() { u.write(writing, rand.New(rand.NewPCG(seed, 0))) })
	}

	u.checkAfterMoreWrites(u.members...)
	u.joinAndLeave(current)
	for step, role := range roles {
		// A wholly upgraded group may refuse the release. While only the sidecar is not upgraded, the leader is.
		if step == len(roles)-1 {
			u.joinAndLeave(released)
		}
		i := u.next(released, role)
		m := u.members[i]
		u.rebuildAround(u.members[(i+1)%len(u.members)], func() {
			require.NoError(t, m.Signal(stop))
			err := m.Wait()
			require.True(t, err == nil || stop == os.Kill, "the member stopped with %v", err)
			m.Program = current
			require.NoError(t, m.Restart())
			u.awaitCurrent(m)
		})
		u.checkAfterMoreWrites(u.members...)
		u.checkVersions(m, current)
		u.rebuildAround(m, func() { u.checkAfterMoreWrites() })
		u.checkAfterMoreWrites(u.members...)
	}
}
