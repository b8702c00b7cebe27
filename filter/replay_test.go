package filter

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The figures in this file were taken from the first release. If one of these
// tests fails, a stored log would replay to another state: see rules.go.

func TestWhatEachThingIsChargedIsFrozen(t *testing.T) {
	key := Key{Name: "key"}
	cuckoo := Settings{Kind: Cuckoo, Capacity: 100, Expansion: 2, shortFingerprints: true}
	declare := &BeginRebuild{Key: key, Settings: smallBloom, DeclareOnly: true}
	for name, c := range map[string]struct {
		before []Mutation
		m      Mutation
		// charge is what m adds to the used memory, and limit the lowest at which it is taken.
		charge, limit int64
	}{
		"a Bloom filter":          {nil, &Create{key, smallBloom}, 563, 688},
		"a cuckoo filter":         {nil, &Create{key, cuckoo}, 787, 784},
		"a guard's configuration": {nil, &ConfigureGuard{key, DefaultGuardConfig}, 103, 599},
		"a journal's first slab":  {[]Mutation{declare}, &Add{Key: key, Settings: smallBloom, Items: numbered(0, 1)}, 65536, 66595},
		"a copy":                  {[]Mutation{&Create{key, smallBloom}}, &Copy{Transfer{From: key, To: Key{Name: "c"}}}, 561, 1251},
	} {
		t.Run(name, func(t *testing.T) {
			try := func(limit int64) (charge int64, err error) {
				ks, _ := newMemoryKeyspace(t)
				for _, m := range c.before {
					mustDo(t, ks, m)
				}
				before := ks.UsedMemory()
				ks.SetMaxMemory(limit)
				_, err = ks.Do(c.m)
				return ks.UsedMemory() - before, err
			}
			charge, err := try(c.limit)
			require.NoError(t, err)
			require.Equal(t, c.charge, charge)
			_, err = try(c.limit - 1)
			require.ErrorIs(t, err, ErrNoMemory)
		})
	}
}

// TestARandomLogReplaysAsReleased applies every kind of mutation close to the
// memory limit, and digests the entries, their results and every snapshot.
func TestARandomLogReplaysAsReleased(t *testing.T) {
	digest := sha256.New()
	ks, log := newMemoryKeyspace(t)
	log.store = func(s *Snapshot) error {
		digestSnapshot(digest, s)
		return nil
	}
	script := script{rng: rand.NewPCG(1, 2), ks: ks, began: map[Key]uint64{}}
	applied, outOfMemory := map[op]bool{}, 0
	for index := uint64(1); index <= 20_000; index++ {
		data := script.entry(index).Append(nil)
		digest.Write(data)
		entry, err := DecodeEntry(data)
		require.NoError(t, err)
		ks.Apply(index, entry, func(tx *Tx) {
			if tx.Cancelled {
				return
			}
			m, result := entry.Mutations[0], tx.Next()
			fmt.Fprintln(digest, result.Err == nil, result.N, result.Changed, result.Refused == nil, tx.UsedMemory())
			if result.Err == nil {
				applied[m.op()] = true
			}
			if errors.Is(result.Err, ErrNoMemory) || slices.Contains(result.Refused, ErrNoMemory) {
				outOfMemory++
			}
		})
		if index%20 == 0 {
			require.NoError(t, ks.Freeze().Save())
		}
	}
	require.Len(t, applied, int(opCarryJournal)+1)
	require.Equal(t, 901, outOfMemory)
	require.Equal(t, "1a32c22432fa90943b1be0d2945949b1c41f9a0648b12a53f881b0f6bae5a635", fmt.Sprintf("%x", digest.Sum(nil)))
}

func digestSnapshot(digest hash.Hash, s *Snapshot) {
	fmt.Fprintln(digest, s.Index, slices.Collect(s.Removed.All()), slices.Collect(s.Released.All()))
	digest.Write(s.Header)
	for _, record := range s.Records {
		digest.Write(record.Bytes)
	}
	for _, image := range s.Images {
		for _, page := range image.Pages {
			digest.Write(s.AppendPage(nil, image, page))
		}
	}
}

// A script makes up entries for a few keys.
type script struct {
	rng   *rand.PCG
	ks    *Keyspace
	began map[Key]uint64 // the entry that last tried to begin a rebuild
}

func (s script) below(n uint64) uint64 { return s.rng.Uint64() % n }

func (s script) key() Key {
	return Key{uint8(s.below(2)), []string{"a", "a longer name"}[s.below(2)]}
}

func (s script) entry(index uint64) *Entry {
	entry := &Entry{
		Time:        int64(index),
		MemoryLimit: s.ks.UsedMemory() + int64(s.below(1<<(8+s.below(16)))),
		Mutations:   []Mutation{s.mutation(index)},
	}
	if s.below(10) == 0 {
		entry.Watches = []Watch{{s.key(), index - min(index, s.below(20))}}
	}
	return entry
}

func (s script) mutation(index uint64) Mutation {
	key := s.key()
	settings := Settings{Kind: Kind(key.DB), Capacity: 10 + s.below(200), ErrorRate: 0.01, Expansion: 2, Salt: s.below(1000)}
	first := int(s.below(1000))
	items := numbered(first, first+int(s.below(100)))
	var header, chunk []byte
	s.ks.Read(func(v View) {
		if f := v.At(Key{key.DB, "a"}); f != nil {
			header, chunk = f.DumpHeader(), slices.Clone(f.DumpBytes(0))
		}
	})
	rebuild, begin := Rebuild{key, s.began[key]}, BeginRebuild{Key: key, Settings: settings}
	add := &Add{Key: key, Settings: settings, IfAbsent: s.below(2) == 0, MaxTables: 8, Items: items}
	transfer := Transfer{From: key, To: Key{key.DB, s.key().Name}, Replace: s.below(2) == 0}
	choices := []Mutation{
		add, add, add, add, add, add,
		&Create{key, settings}, &DeleteItems{key, items}, &Compact{key},
		&Delete{[]Key{key}}, &Rename{transfer}, &Copy{transfer}, &Flush{key.DB, key.DB},
		&Expire{Key: key, Millis: int64(s.below(100)), Relative: true}, &Persist{key},
		&Trust{key}, &Distrust{key}, &DistrustAll{},
		&ConfigureGuard{key, GuardConfig{MissingTTL: Unchanged, Lease: time.Duration(1 + s.below(9)), MaxLoads: Unchanged, Audit: Unchanged}},
		&LoadHeader{Key: key, Kind: settings.Kind, Dump: 1, Header: header}, &LoadChunk{key, settings.Kind, 1, 0, chunk},
		&begin, &ClaimRebuild{BeginRebuild: begin, Member: 1, Job: "job"},
		&TrimJournal{rebuild, 0}, &EndRebuild{rebuild},
		&BeginSuccessor{rebuild, header}, &BeginSuccessor{rebuild, header}, &FillSuccessor{rebuild, 0, chunk},
		&CarryJournal{rebuild, 0, 50}, &Install{Rebuild: rebuild, Rebuilt: Rebuilt{Job: "job", Items: 1}},
	}
	m := choices[s.below(uint64(len(choices)))]
	if m.op() == opBeginRebuild || m.op() == opClaimRebuild {
		s.began[key] = index
	}
	return m
}
