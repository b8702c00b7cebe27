package filter

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func declareFollowed(t *testing.T, ks *Keyspace, key Key) {
	t.Helper()
	declaration := declarationOf("table")
	declaration.Follow.Database = "shop"
	mustDo(t, ks, &Declare{Key: key, Declaration: declaration})
}

func TestAFollowedFilterFreesItsJournalForARebuild(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	key := Key{Name: "k"}
	declareFollowed(t, ks, key)
	mustDo(t, ks, &Add{Key: key, Settings: smallBloom, Items: numbered(0, hashesPerSlab)})
	ks.SetMaxMemory(ks.UsedMemory() + newKeyReserve)
	next := &Add{Key: key, Settings: smallBloom, Items: numbered(0, 1)}
	_, err := ks.Do(next)
	require.ErrorIs(t, err, ErrNoMemory)

	mustDo(t, ks, &BeginRebuild{Key: key, Settings: smallBloom})
	mustDo(t, ks, next)
	ks.Read(func(v View) {
		require.Equal(t, Unbuilt, v.At(key).State())
		require.EqualValues(t, 1, v.At(key).Journaled())
		require.True(t, v.At(key).MayOutdateExports())
	})
}

func TestAFollowedFilterIsInstalledOnlyFromItsTable(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	key := Key{Name: "k"}
	declareFollowed(t, ks, key)
	began, err := ks.Do(&ClaimRebuild{BeginRebuild: BeginRebuild{Key: key, Settings: smallBloom}, Member: 2, Job: "j"})
	require.NoError(t, err)
	rebuild := Rebuild{key, uint64(began)}
	var header []byte
	ks.Read(func(v View) { header = v.At(key).AppendState(nil) })
	mustDo(t, ks, &BeginSuccessor{rebuild, header})

	_, err = ks.Do(&Install{Rebuild: rebuild, Rebuilt: Rebuilt{Source: "export"}})
	require.ErrorIs(t, err, ErrFollowed)
	mustDo(t, ks, &Install{Rebuild: rebuild, Rebuilt: Rebuilt{Source: "table"}})
}
