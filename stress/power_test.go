package stress

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/server"
)

func TestPowerCuts(t *testing.T) {
	const cutsPerSeed = 50
	for seed := range uint64(scale(200, 10_000) / cutsPerSeed) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			require.NoError(t, newPowerRig(t, seed).run(cutsPerSeed))
		})
	}
}

// With deferred fsyncs the newest writes may go, but only whole and in order.
func TestPowerCutsUnderEverysec(t *testing.T) {
	const cutsPerSeed = 50
	for seed := range uint64(scale(100, 2000) / cutsPerSeed) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			rig := newPowerRig(t, seed)
			rig.config.EverySecond = true
			require.NoError(t, rig.run(cutsPerSeed))
		})
	}
}

func TestPowerCutsNoticeAMissingFsync(t *testing.T) {
	rig := newPowerRig(t, 0)
	rig.skipLogSyncs = true
	require.ErrorIs(t, rig.run(200), errDiverged)
}

var errDiverged = errors.New("the recovered state is none that the server could have been in")

// powerRig runs a server, cuts its power at some file operation, and starts another on what was left.
type powerRig struct {
	t            *testing.T
	rng          *rand.Rand
	config       server.Config
	skipLogSyncs bool
	clock        nodetest.Clock

	disk     *crashfs.FS
	possible []model // the states that the disk may hold
}

func newPowerRig(t *testing.T, seed uint64) *powerRig {
	return &powerRig{t: t, rng: rand.New(rand.NewPCG(seed, 1)), config: nodetest.Config(t), disk: crashfs.New(), possible: []model{emptyModel()}}
}

func (r *powerRig) run(cuts int) error {
	for cut := range cuts + 1 { // the last only checks
		if err := r.live(); err != nil {
			return fmt.Errorf("after %d power cuts: %w", cut, err)
		}
	}
	return nil
}

// life is one server's time, from its start to the power cut.
type life struct {
	history     []model
	alike       []model      // other states that history[0] cannot be told from
	acked, sent atomic.Int64 // positions in history
	cut         sync.Once
	left        atomic.Pointer[crashfs.FS]
	least, most int64
}

func (r *powerRig) live() error {
	l := new(life)
	disk, damage := r.disk, vfs.CrashCloneCfg{UnsyncedDataPercent: r.rng.IntN(3) * 50, RNG: rand.New(rand.NewPCG(r.rng.Uint64(), 0))}
	cutPower := func() {
		l.cut.Do(func() {
			l.least = l.acked.Load()
			left := disk.CrashClone(damage)
			l.most = l.sent.Load()
			l.left.Store(left)
		})
	}
	var countdown atomic.Int64
	countdown.Store(1 + r.rng.Int64N(300)) // some cuts fall in recovery, some in shutdown
	r.config.FS = recyclingFS{errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && countdown.Add(-1) == 0 {
			cutPower()
		}
		return nil
	})), r.skipLogSyncs}

	r.config.Clock = r.clock.Now
	r.passTime(r.rng.IntN(2)*r.rng.IntN(7), r.possible)
	server, err := server.Start(r.t.Context(), r.config)
	if err != nil {
		return err
	}
	if err = server.Load(); err == nil {
		err = r.checkAndDrive(l, server)
	}
	if r.rng.IntN(4) > 0 || r.skipLogSyncs { // a clean stop's seal would catch that first
		cutPower()
	}
	if err := errors.Join(err, server.Close()); err != nil {
		return err
	}
	cutPower()
	if r.config.EverySecond {
		l.least = 0
	}
	r.disk, r.possible = l.left.Load(), l.history[l.least:l.most+1]
	if l.least == 0 {
		r.possible = slices.Concat(l.alike, r.possible)
	}
	return nil
}

// passTime skips steps of time, which ages every state that the server may turn out to be in.
func (r *powerRig) passTime(steps int, lists ...[]model) {
	for range steps {
		r.clock.Skip(r.t, timeStep)
		for _, states := range lists {
			for i, state := range states {
				states[i] = state.later()
			}
		}
	}
}

func (r *powerRig) checkAndDrive(l *life, node *server.Node) error {
	ctx, client := r.t.Context(), dial(r.t, node.Addr())
	conn := client.Conn()
	defer func() { _, _ = conn.Close(), client.Close() }()
	states, err := r.match(conn)
	if err != nil {
		return err
	}
	l.history, l.alike = []model{states[0]}, states[1:]
	if err := r.deleteUncertain(l, conn); err != nil {
		return err
	}
	for steps := r.rng.IntN(80); steps > 0 && l.left.Load() == nil; steps-- {
		if r.rng.IntN(10) == 0 {
			r.passTime(1, l.history, l.alike)
		}
		if err := node.Keyspace.ExpireDue(); err != nil {
			return err
		}
		a := actor{r.rng, l.history[len(l.history)-1].clone(), ctx, conn}
		commands, expiring := a.act()
		l.history = append(l.history, a.model)
		l.sent.Add(1)
		pipe := conn.Pipeline()
		for _, words := range commands {
			pipe.Do(ctx, words...)
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return fmt.Errorf("%.300s: %w", fmt.Sprint(commands), err)
		}
		if expiring != "" {
			awaitExpiry(ctx, conn, expiring)
		}
		l.acked.Add(1)
	}
	return nil
}

// deleteUncertain deletes the filters whose future the model cannot know. An add that only
// renews an item in a window changes nothing that clients see, so nobody can tell if it was lost.
func (r *powerRig) deleteUncertain(l *life, conn *redis.Conn) error {
	ctx, next, pipe := r.t.Context(), l.history[0].clone(), conn.TxPipeline()
	for at, f := range l.history[0].filters {
		agesOtherwise := func(other model) bool {
			return other.filters[at].hasWindow != f.hasWindow || f.hasWindow && other.filters[at].ages != f.ages
		}
		if slices.ContainsFunc(l.alike, agesOtherwise) {
			delete(next.filters, at)
			pipe.Select(ctx, at.db)
			pipe.Del(ctx, at.name)
		}
	}
	if pipe.Len() == 0 {
		return nil
	}
	l.history = append(l.history, next)
	l.sent.Add(1)
	_, err := pipe.Exec(ctx)
	l.acked.Add(1)
	return err
}

// match finds which of the possible states the server may have come back in, newest first.
func (r *powerRig) match(conn *redis.Conn) (matches []model, _ error) {
	got, err := observe(r.t.Context(), conn)
	if err != nil {
		return nil, err
	}
	for _, state := range slices.Backward(r.possible) {
		// Under everysec, trust survives only a cut after a clean stop.
		for _, distrust := range []bool{false, r.config.EverySecond} {
			if state := state.afterRestart(distrust); reflect.DeepEqual(state.expect(), got) {
				matches = append(matches, state)
				break
			}
		}
	}
	if len(matches) > 0 {
		return matches, nil
	}
	return nil, fmt.Errorf("%w\n got %+v\nfrom %+v\n  to %+v", errDiverged, got, r.possible[0].expect(), r.possible[len(r.possible)-1].expect())
}

// recyclingFS makes errorfs see recycled log files too, and can drop the log's fsyncs.
type recyclingFS struct {
	vfs.FS
	skipLogSyncs bool
}

func (fs recyclingFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := fs.Rename(old, name); err != nil {
		return nil, err
	}
	file, err := fs.OpenReadWrite(name, category)
	return fs.wrap(name, file), err
}

func (fs recyclingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return fs.wrap(name, file), err
}

func (fs recyclingFS) wrap(name string, file vfs.File) vfs.File {
	if fs.skipLogSyncs && strings.HasSuffix(name, ".log") {
		return unsyncedFile{file}
	}
	return file
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) SyncData() error { return nil }
