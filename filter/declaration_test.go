package filter

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/codec"
)

func declarationOf(source string) Declaration {
	return Declaration{Settings: smallBloom, Source: source, Live: true}
}

func TestTheLatestChangeOfSourceIsInForce(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	key := Key{Name: "k"}
	for i, step := range []struct {
		m                     Mutation
		inForce               string
		invalidates, disputed bool
	}{
		{&Declare{key, 1, declarationOf("old")}, "old", true, false},
		{&Declare{key, 2, declarationOf("old")}, "old", false, false},
		{&Declare{key, 1, declarationOf("new")}, "new", true, true},
		{&Declare{key, 2, declarationOf("old")}, "new", false, true}, // a restart
		{&Declare{key, 3, declarationOf("old")}, "new", false, true}, // a new member
		{&Declare{key, 2, declarationOf("new")}, "new", false, true},
		{&Undeclare{key, 1}, "new", false, true},
		{&Undeclare{key, 2}, "old", true, false},
	} {
		mustDo(t, ks, step.m)
		ks.Read(func(v View) {
			d := v.Declared(key)
			require.Equal(t, step.inForce, d.Source, i)
			require.Equal(t, step.invalidates, d.Invalidated == v.Index(), i)
			require.Equal(t, step.disputed, d.Disputed(), i)
		})
	}
	mustDo(t, ks, &Undeclare{key, 3})
	mustDo(t, ks, &Delete{[]Key{key}})
	require.True(t, ks.Empty())
}

// TestADeclaredKeyAlwaysHoldsAFilter mixes declarations into the random log, which runs close to the memory limit.
func TestADeclaredKeyAlwaysHoldsAFilter(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	script := script{rng: rand.NewPCG(3, 4), ks: ks, began: map[Key]uint64{}}
	for index := uint64(1); index <= 5000; index++ {
		entry, key := script.entry(index), script.key()
		declaration := declarationOf([]string{"x", "y"}[script.below(2)])
		if choices := []Mutation{
			&Declare{key, script.below(2), declaration}, &Undeclare{key, script.below(2)}, &Invalidate{key},
			&RequestRebuild{key}, &Heartbeat{MaxSilence: 50 * time.Millisecond}, &DistrustAll{OutdatesExports: true},
		}; script.below(8) == 0 {
			entry.Mutations = []Mutation{choices[script.below(uint64(len(choices)))]}
		}
		entry.Rules = SecondLevel
		entry, err := DecodeEntry(entry.Append(nil))
		require.NoError(t, err)
		before := map[Key]*Filter{}
		ks.Read(func(v View) {
			for _, key := range v.DeclaredKeys() {
				before[key] = ks.catalog.find(key)
			}
		})
		ks.Apply(index, entry, nil)

		for key := range ks.header.declared {
			f := ks.catalog.find(key)
			require.NotNil(t, f, index)
			if old := before[key]; old != nil && old != f && entry.Mutations[0].op() != opInstall {
				require.Equal(t, Unbuilt, f.state, index)
			}
			record, err := decodeRecord(new(encoder).encode(f, f.slabs(), false))
			require.NoError(t, err)
			require.Equal(t, f.MayOutdateExports(), record.MayOutdateExports(), index)
		}
		var restored header
		stored := codec.Append(nil, ks.header.code)
		require.NoError(t, codec.Decode(stored, restored.code))
		require.Equal(t, stored, codec.Append(nil, restored.code), index)
	}
}

func TestAnExpiredDeclaredFilterServesUntilItIsReplaced(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	key := Key{Name: "k"}
	// By this entry's time the deadline is ahead, and by the clock it is long past.
	ks.Apply(1, &Entry{Time: 1, Mutations: []Mutation{&Declare{key, 0, declarationOf("x")}, &Expire{Key: key, Millis: 2}}}, nil)
	ks.Read(func(v View) { require.NotNil(t, v.At(key)) })
	require.NoError(t, ks.ExpireDue())
	ks.Read(func(v View) { require.Zero(t, v.At(key).Deadline()) })
}

func TestAnAddThroughAMemberOverItsLimitKeepsTheRebuild(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	key := Key{Name: "k"}
	mustDo(t, ks, &Create{key, smallBloom})
	mustDo(t, ks, &ClaimRebuild{BeginRebuild: BeginRebuild{Key: key, Settings: smallBloom}, Member: 1, Job: "j"})
	ks.SetMaxMemory(1)
	mustDo(t, ks, &Add{Key: key, Settings: smallBloom, Items: numbered(0, 1)})
	require.Len(t, ks.Claims(), 1)
	ks.Read(func(v View) { require.EqualValues(t, 1, v.At(key).Journaled()) })
}

func TestACopyNeedsNoMemoryForTheJournal(t *testing.T) {
	for _, unbuilt := range []bool{false, true} {
		ks, _ := newMemoryKeyspace(t)
		key, twin := Key{Name: "k"}, Key{Name: "twin"}
		if !unbuilt {
			mustDo(t, ks, &Create{key, smallBloom})
		}
		mustDo(t, ks, &BeginRebuild{Key: key, Settings: smallBloom})
		mustDo(t, ks, &Add{Key: key, Settings: smallBloom, Items: numbered(0, 1)})
		ks.SetMaxMemory(ks.UsedMemory() + journalSlabSize/2)
		mustDo(t, ks, &Copy{Transfer{From: key, To: twin}})
		ks.Read(func(v View) {
			found := []bool{false}
			require.NoError(t, v.At(twin).Lookup(numbered(0, 1), found))
			require.True(t, found[0])
			require.True(t, v.At(twin).MayOutdateExports())
		})
	}
}
