package filter

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// wholeDump returns the mutation that puts a copy of one key's filter in place of another's.
func wholeDump(ks *Keyspace, from, to Key) (m *LoadWhole) {
	ks.Read(func(v View) {
		f := v.At(from)
		m = &LoadWhole{Header: LoadHeader{Key: to, Kind: f.kind, Dump: 1, Header: f.DumpHeader()}, Replace: true}
		for _, s := range f.Slabs() {
			m.Layers = append(m.Layers, Layer{Bytes: slices.Clone(s.Bytes)})
		}
	})
	return m
}

func TestARestoredFilterIsNotTrusted(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	mustDo(t, ks, &Create{worked, smallBloom})
	mustDo(t, ks, &Trust{worked})
	m := wholeDump(ks, worked, worked)
	assert.ErrorIs(t, (&Entry{Mutations: []Mutation{m}}).CheckLevel(ReleasedLevel), ErrLevel)
	mustDo(t, ks, m)
	ks.Read(func(v View) {
		assert.Equal(t, Ready, v.At(worked).State())
		assert.False(t, v.At(worked).Trusted())
	})
}

func TestALayerThatIsTooShortToFillItsSlabIsNotExpanded(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	mustDo(t, ks, &Create{worked, Settings{Kind: Bloom, Capacity: 100_000, ErrorRate: 0.01}})
	m := wholeDump(ks, worked, twinKey)
	m.Layers[0] = Layer{Bytes: []byte{0, 0}, Compressed: true}
	_, err := ks.Do(m)
	assert.Equal(t, ErrLayers, err)
}

func TestADeclaredKeyTakesARestoredFilterAsUnbuilt(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	other := Key{Name: "other"}
	mustDo(t, ks, &Create{worked, smallBloom})
	mustDo(t, ks, &Create{other, Settings{Kind: Cuckoo, Capacity: 8, BucketSize: 2, MaxIterations: 5}})
	mustDo(t, ks, &Declare{twinKey, 1, declarationOf("source")})
	_, err := ks.Do(wholeDump(ks, other, twinKey))
	require.ErrorIs(t, err, ErrWrongKind)

	expired := wholeDump(ks, worked, twinKey)
	expired.Millis = 1
	for _, m := range []Mutation{wholeDump(ks, worked, twinKey), expired} {
		mustDo(t, ks, m)
		ks.Read(func(v View) { assert.Equal(t, Unbuilt, v.At(twinKey).State()) })
	}
}
