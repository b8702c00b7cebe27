package filter

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	equalBloom  = Settings{Kind: Bloom, Capacity: 1, ErrorRate: 0.01, Expansion: 1}
	equalCuckoo = Settings{Kind: Cuckoo, Capacity: 4, Expansion: 1}
)

// layersAt counts a filter's layers or tables, and requires it to hold items.
func layersAt(t *testing.T, ks *Keyspace, key Key, items [][]byte) (layers int) {
	t.Helper()
	found := make([]bool, len(items))
	ks.Read(func(v View) {
		require.NoError(t, v.At(key).Lookup(items, found))
		layers = len(v.At(key).body.Slabs())
	})
	require.NotContains(t, found, false)
	return layers
}

func TestAnExpansionOfOneTurnsToDoubling(t *testing.T) {
	key, items := Key{Name: "k"}, numbered(0, 30_000)
	for _, settings := range []Settings{equalBloom, equalCuckoo} {
		usual := settings
		usual.Expansion = 2
		create, add := &Create{key, settings}, &Add{Key: key, Settings: usual, MaxTables: 65536, Items: items}
		for name, entries := range map[string][][]Mutation{
			"created by the add":   {{&Add{Key: key, Settings: settings, MaxTables: 65536, Items: items}}},
			"created in its entry": {{create, add}},
			"created before":       {{create}, {add}},
		} {
			t.Run(settings.Kind.String()+" "+name, func(t *testing.T) {
				ks, _ := newMemoryKeyspace(t)
				for _, mutations := range entries {
					require.NoError(t, ks.Commit(&Entry{Mutations: mutations}, nil))
				}
				require.Less(t, layersAt(t, ks, key, items), 50)
			})
		}
	}
}

func TestAReleasedEntryKeepsLayersEqualUntilANewOneComes(t *testing.T) {
	for _, settings := range []Settings{equalBloom, equalCuckoo} {
		ks, log := newMemoryKeyspace(t)
		key, items := Key{Name: "k"}, numbered(0, 30_000)
		old := &Add{Key: key, Settings: settings, Items: items[:1500]}
		require.NoError(t, log.Append(&Entry{MemoryLimit: 1 << 30, Mutations: []Mutation{old}}, nil))
		before := layersAt(t, ks, key, old.Items)
		require.Greater(t, before, 90)

		mustDo(t, ks, &Add{Key: key, Settings: Settings{Kind: settings.Kind}, NoCreate: true, Items: items[1500:]})
		require.LessOrEqual(t, layersAt(t, ks, key, items), before+15)
	}
}

// releasedGroup is a group that has a member of the first release.
type releasedGroup struct{ Appender }

func (releasedGroup) Level() Level { return ReleasedLevel }

func TestOnlyAddsThatMayDoubleAskForTheRule(t *testing.T) {
	ks, log := newMemoryKeyspace(t)
	levelOf := func(m Mutation) Level {
		entry := &Entry{Mutations: []Mutation{m}}
		require.NoError(t, ks.Commit(entry, nil))
		return entry.Level()
	}
	items := numbered(0, 3)
	require.Equal(t, ReleasedLevel, levelOf(&Add{Key: Key{Name: "a"}, Settings: equalCuckoo, MaxTables: 32, Items: items}))
	require.Equal(t, ReleasedLevel, levelOf(&Add{Key: Key{Name: "b"}, Settings: smallBloom, Items: items}))
	add := &Add{Key: Key{Name: "c"}, Settings: equalBloom, Items: items}
	require.Equal(t, doublingLevel, levelOf(add))

	ks.Share(1, releasedGroup{log})
	require.Equal(t, ReleasedLevel, levelOf(add))
}

func TestCuckooFingerprintsAreLongUnlessAReleasedEntryMadeThem(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	for name, c := range map[string]struct {
		settings Settings
		bits     int
	}{
		"default":     {Settings{Kind: Cuckoo, Capacity: 100}, 32},
		"big buckets": {Settings{Kind: Cuckoo, Capacity: 100, BucketSize: 50}, 32},
		"error rate":  {Settings{Kind: Cuckoo, Capacity: 100, ErrorRate: 0.001}, 13},
		"released":    {Settings{Kind: Cuckoo, Capacity: 100, shortFingerprints: true}, 16},
	} {
		entry := &Entry{Mutations: []Mutation{&Create{Key{Name: name}, c.settings}}}
		require.NoError(t, ks.Commit(entry, nil))
		require.Equal(t, ReleasedLevel, entry.Level())
		var again Settings
		ks.Read(func(v View) {
			f := v.At(Key{Name: name})
			require.Equal(t, c.bits, f.Cuckoo().FingerprintBits(), name)
			again = f.Settings()
		})
		require.Equal(t, c.settings.ErrorRate, again.ErrorRate, name)

		// A rebuild stages a filter with the old one's settings.
		staged, err := ks.Stage(again)
		require.NoError(t, err)
		require.Equal(t, again.ErrorRate == 0, staged.Filter().Cuckoo().FingerprintBits() == 32, name)
		staged.Close()
	}
}
