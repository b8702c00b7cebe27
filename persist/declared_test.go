package persist

import (
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/crashfs"
)

func TestDeclarationsSurvivePowerCuts(t *testing.T) {
	key, other := named("declared"), named("other")
	declare := func(source string) filter.Mutation {
		return &filter.Declare{Key: key, Declaration: filter.Declaration{Settings: bloomOf(100), Source: source, Live: true}}
	}
	mutations := []filter.Mutation{
		declare("x"), declare("y"), &filter.Undeclare{Key: key}, &filter.Invalidate{Key: key},
		&filter.RequestRebuild{Key: key}, &filter.Heartbeat{}, &filter.DistrustAll{OutdatesExports: true},
		add(key.Name, bloomOf(100), items(0, 10)), add(other.Name, bloomOf(100), items(10, 20)),
		&filter.Delete{Keys: []filter.Key{key}}, &filter.Flush{},
		&filter.Rename{Transfer: filter.Transfer{From: key, To: other, Replace: true}},
		&filter.Copy{Transfer: filter.Transfer{From: other, To: key, Replace: true}},
	}
	state := func(r *running) (facts []any) {
		r.keyspace.Read(func(v filter.View) {
			if d := v.Declared(key); d != nil {
				facts = []any{d.Declaration, d.Invalidated, d.Requested, d.Members(), v.LastHeartbeat(), v.At(key).MayOutdateExports()}
			}
		})
		return append(facts, describe(r.keyspace), r.keyspace.UsedMemory())
	}
	rng, disk := rand.New(rand.NewPCG(1, 2)), crashfs.New()
	r := start(t, disk)
	for range 30 {
		for range 8 {
			_, _ = r.keyspace.Do(mutations[rng.IntN(len(mutations))]) // a refusal must replay too
			if rng.IntN(8) == 0 {
				require.NoError(t, r.Save())
			}
		}
		want := state(r)
		disk = disk.CrashClone(vfs.CrashCloneCfg{})
		r.stop()
		r = start(t, disk)
		require.Equal(t, want, state(r))
	}
}

func TestARestoredFilterNeedsItsLiveSourceOrACurrentExport(t *testing.T) {
	for _, live := range []bool{false, true} {
		key, r := named("declared"), start(t, vfs.NewMem())
		r.do(&filter.Declare{Key: key, Declaration: filter.Declaration{Settings: bloomOf(100), Source: "x", Live: live}})
		began := r.do(&filter.BeginRebuild{Key: key, Settings: bloomOf(100)})
		staged, err := r.keyspace.Stage(bloomOf(100))
		require.NoError(t, err)
		id, err := staged.Store()
		require.NoError(t, err)
		r.do(&filter.Install{Rebuild: filter.Rebuild{Key: key, Began: uint64(began)}, Staged: id, MemoryLimit: staged.MemoryLimit()})
		staged.Close()

		fs := vfs.NewMem()
		require.NoError(t, restore(t, fs, r.backup()))
		start(t, fs).keyspace.Read(func(v filter.View) {
			require.Equal(t, live, v.At(key).State() == filter.Unbuilt)
			require.True(t, v.At(key).MayOutdateExports())
		})
	}
}
