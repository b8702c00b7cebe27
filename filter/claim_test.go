package filter

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var claimedKey = Key{Name: "k"}

// claimSteps are a whole rebuild in a group, with adds meanwhile, for a keyspace that starts empty.
func claimSteps(t require.TestingT) []Mutation {
	rebuild := Rebuild{claimedKey, 2}
	built, err := Settings{Kind: Bloom, Capacity: 1000, ErrorRate: 1e-9, Expansion: 2}.create(nil)
	require.NoError(t, err)
	_, err = built.Bloom().Add([]byte("source"))
	require.NoError(t, err)
	return []Mutation{
		&Add{Key: claimedKey, Settings: smallBloom, Items: [][]byte{[]byte("old")}},
		&ClaimRebuild{BeginRebuild: BeginRebuild{Key: claimedKey, Settings: smallBloom}, Member: 1, Job: "job"},
		&Add{Key: claimedKey, Settings: smallBloom, Items: numbered(0, 3000)},
		&BeginSuccessor{rebuild, built.DumpHeader()},
		&FillSuccessor{rebuild, 0, built.DumpBytes(0)},
		&CarryJournal{rebuild, 0, 1500},
		&Install{Rebuild: rebuild, Carried: 1500},
	}
}

func TestASuccessorHoldsItsSourceAndEveryAddSinceTheClaim(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	for _, m := range claimSteps(t) {
		mustDo(t, ks, m)
	}
	items := append(numbered(0, 3000), []byte("source"), []byte("old"))
	found := make([]bool, len(items))
	ks.Read(func(v View) { require.NoError(t, v.At(claimedKey).Lookup(items, found)) })
	require.NotContains(t, found[:3001], false)
	require.False(t, found[3001])
	require.Empty(t, ks.Claims())
}

func TestAClaimYieldsToAnotherMemberAndToANewerFilter(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	steps := claimSteps(t)
	rival := &ClaimRebuild{BeginRebuild: BeginRebuild{Key: claimedKey, Settings: smallBloom}, Member: 2, UnlessSince: 1}
	for i, m := range steps {
		mustDo(t, ks, m)
		if i > 0 {
			_, err := ks.Do(rival)
			require.ErrorIs(t, err, map[bool]error{false: ErrClaimed, true: ErrRebuilt}[i == len(steps)-1])
		}
	}
	rival.UnlessSince = time.Now().Add(time.Hour).UnixMilli()
	mustDo(t, ks, rival)
}

// FuzzClaimedRebuild puts any entry in the middle of a rebuild. What comes of it
// must be restorable from its records, and free all of its memory.
func FuzzClaimedRebuild(f *testing.F) {
	steps := claimSteps(f)
	for at := range uint8(len(steps)) {
		for _, m := range append(steps[1:], &EndRebuild{Rebuild{claimedKey, 2}}, &Rename{Transfer{From: claimedKey}}, &Copy{Transfer{From: claimedKey}}) {
			f.Add(at, (&Entry{Mutations: []Mutation{m}}).Append(nil))
		}
	}
	f.Fuzz(func(t *testing.T, at uint8, data []byte) {
		entry, err := DecodeEntry(data)
		if err != nil {
			return
		}
		for _, m := range entry.Mutations {
			if install, ok := m.(*Install); ok {
				install.Staged = 0 // any other is damage, at which Apply panics
			}
		}
		ks, log := newMemoryKeyspace(t)
		ks.SetMaxMemory(16 << 20)
		for i, m := range steps {
			_, _ = ks.Do(m)
			if i != int(at)%len(steps) {
				continue
			}
			require.NoError(t, ks.Commit(entry, nil))
			log.store = func(s *Snapshot) error {
				restored := New(nil, math.MaxInt64, time.Now)
				defer restored.Close()
				_, err := restored.RestoreHeader(s.Header)
				require.NoError(t, restoreRecords(restored, s.Records...))
				require.Equal(t, ks.UsedMemory(), restored.UsedMemory())
				require.ElementsMatch(t, ks.Claims(), restored.Claims())
				return err
			}
			require.NoError(t, ks.Freeze().Save())
		}
		mustDo(t, ks, &Flush{0, Databases - 1})
		require.Zero(t, ks.UsedMemory())
	})
}
