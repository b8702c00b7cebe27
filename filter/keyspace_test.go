package filter

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

// memoryLog applies each entry as recovery would, from its stored form.
type memoryLog struct {
	mu    sync.Mutex
	ks    *Keyspace
	index uint64
	store func(*Snapshot) error
	// syncing, if set, runs where a real log would wait for the disk.
	syncing func()
	refusal error
}

func (l *memoryLog) Append(entry *Entry, observe func(*Tx)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.syncing != nil {
		l.syncing()
	}
	if l.refusal != nil {
		return l.refusal
	}
	decoded, err := DecodeEntry(entry.Append(nil))
	if err == nil {
		l.index++
		l.ks.Apply(l.index, decoded, observe)
	}
	return err
}

func (l *memoryLog) Store(s *Snapshot) error { return l.store(s) }
func (l *memoryLog) Spool() (Spool, error)   { return nil, errors.ErrUnsupported }

func newMemoryKeyspace(t *testing.T) (*Keyspace, *memoryLog) {
	log := new(memoryLog)
	log.ks = New(log, 1<<30, time.Now)
	t.Cleanup(log.ks.Close)
	return log.ks, log
}

var smallBloom = Settings{Kind: Bloom, Capacity: 100, ErrorRate: 0.01, Expansion: 2}

func mustDo(t *testing.T, ks *Keyspace, m Mutation) {
	t.Helper()
	_, err := ks.Do(m)
	require.NoError(t, err)
}

func numbered(from, to int) (items [][]byte) {
	for i := from; i < to; i++ {
		items = append(items, fmt.Append(nil, i))
	}
	return items
}

func TestScanMeetsEveryLastingKey(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 600 {
		mustDo(t, ks, &Create{Key{Name: fmt.Sprint(i)}, smallBloom})
	}
	seen := map[string]bool{}
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		ks.Read(func(v View) {
			filters, next := v.Scan(0, cursor, 5)
			for f := range filters {
				seen[f.name()] = true
			}
			cursor = next
		})
		// Even keys last, though some get another filter. Odd ones come and go.
		odd := func() Key { return Key{Name: fmt.Sprint(2*rng.IntN(300) + 1)} }
		mustDo(t, ks, &Delete{[]Key{odd(), odd()}})
		mustDo(t, ks, &Add{Key: odd(), Settings: smallBloom})
		_, _ = ks.Do(&Rename{Transfer{odd(), Key{Name: fmt.Sprint(2 * rng.IntN(300))}, true}})
	}
	for i := 0; i < 600; i += 2 {
		require.True(t, seen[fmt.Sprint(i)], i)
	}
}

func TestExpiryFreesMemoryByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ks, _ := newMemoryKeyspace(t)
		go ks.RunExpiry(t.Context())
		for name, life := range map[string]time.Duration{"late": time.Hour, "soon": time.Second} {
			mustDo(t, ks, &Create{Key{Name: name}, smallBloom})
			mustDo(t, ks, &Expire{Key: Key{Name: name}, Millis: life.Milliseconds(), Relative: true})
		}
		both := ks.UsedMemory()
		after := func(d time.Duration) int64 {
			<-time.After(d)
			synctest.Wait()
			return ks.UsedMemory()
		}
		require.Equal(t, both, after(999*time.Millisecond))
		require.Equal(t, both/2, after(time.Millisecond))
		require.Zero(t, after(time.Hour))
	})
}

func TestWatchNoticesExpiryAndAKeyThatCameAndWent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ks, log := newMemoryKeyspace(t)
		key := Key{Name: "k"}
		changedSince := func(index uint64) (changed bool) {
			watches := []Watch{{key, index}}
			ks.Read(func(v View) { changed = v.Changed(watches) })
			require.NoError(t, ks.Commit(&Entry{Watches: watches}, func(tx *Tx) { require.Equal(t, changed, tx.Cancelled) }))
			return changed
		}
		require.False(t, changedSince(0))
		mustDo(t, ks, &Create{key, smallBloom})
		mustDo(t, ks, &Delete{[]Key{key}})
		require.True(t, changedSince(0))

		mustDo(t, ks, &Create{key, smallBloom})
		mustDo(t, ks, &Expire{Key: key, Millis: 10, Relative: true})
		watched := log.index
		require.False(t, changedSince(watched))
		<-time.After(10 * time.Millisecond)
		require.True(t, changedSince(watched))
	})
}

// PERSIST is stamped, the deadline passes, a reader looks, and PERSIST applies.
func TestAFilterIsNotHiddenWhileAnEarlierEntryMaySaveIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ks, log := newMemoryKeyspace(t)
		key := Key{Name: "k"}
		exists := func() (found bool) {
			ks.Read(func(v View) { found = v.At(key) != nil })
			return found
		}
		mustDo(t, ks, &Create{key, smallBloom})
		mustDo(t, ks, &Expire{Key: key, Millis: 10, Relative: true})
		log.syncing = func() {
			<-time.After(time.Second)
			require.True(t, exists())
		}
		mustDo(t, ks, &Persist{key})
		require.True(t, exists())
	})
}

func TestARefusedAddEndsTrustEvenIfNothingCanBeLogged(t *testing.T) {
	ks, log := newMemoryKeyspace(t)
	key := Key{Name: "k"}
	mustDo(t, ks, &Create{key, smallBloom})
	mustDo(t, ks, &Trust{key})
	log.refusal = errors.New("no room")
	_, err := ks.Do(&Add{Key: key, Settings: smallBloom, Items: numbered(0, 1)})
	require.ErrorIs(t, err, log.refusal)
	ks.Read(func(v View) { require.False(t, v.At(key).Trusted()) })
}

func TestAStagedFilterCannotGrowPastTheLimit(t *testing.T) {
	ks, log := newMemoryKeyspace(t)
	log.store = func(*Snapshot) error { return nil }
	ks.SetMaxMemory(1 << 20)
	key := Key{Name: "k"}
	began, err := ks.Do(&BeginRebuild{Key: key, Settings: smallBloom})
	require.NoError(t, err)
	staged, err := ks.Stage(Settings{Kind: Bloom, Capacity: 100, ErrorRate: 0.01, Expansion: 32768})
	require.NoError(t, err)
	defer staged.Close()
	id, err := staged.Store()
	require.NoError(t, err)
	mustDo(t, ks, &Add{Key: key, Settings: smallBloom, Items: numbered(0, 200)})
	_, err = ks.Do(&Install{Rebuild: Rebuild{key, uint64(began)}, Staged: id, MemoryLimit: staged.MemoryLimit()})
	require.ErrorIs(t, err, ErrNoMemory)
	require.Less(t, ks.UsedMemory(), int64(1<<20))
}

func TestMemoryIsAccountedForExactly(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	cuckoo := Settings{Kind: Cuckoo, Capacity: 8, Expansion: 2}
	b, c := Key{Name: "b"}, Key{DB: 3, Name: "c"}
	mustDo(t, ks, &BeginRebuild{Key: b, Settings: smallBloom})
	mustDo(t, ks, &Add{Key: b, Settings: smallBloom, Items: numbered(0, 5000)})
	for range 20 {
		mustDo(t, ks, &Add{Key: c, Settings: cuckoo, MaxTables: 32, Items: numbered(0, 50)})
	}
	mustDo(t, ks, &Copy{Transfer{From: c, To: Key{Name: "copy"}}})
	mustDo(t, ks, &Rename{Transfer{From: b, To: Key{Name: "a longer name"}}})
	var sum int64
	ks.Each(func(_ View, f *Filter) { sum += f.Memory() })
	require.Equal(t, sum, ks.UsedMemory())
	mustDo(t, ks, &Flush{Last: Databases - 1})
	require.Zero(t, ks.UsedMemory())
	dirty, _ := ks.Backlog()
	require.Zero(t, dirty)
}

// Writers that outrun a snapshot wait for it, and it still shows one moment.
func TestWritersWaitWhenTooManyOldLinesAreKept(t *testing.T) {
	ks, log := newMemoryKeyspace(t)
	key, large := Key{Name: "k"}, Settings{Kind: Bloom, Capacity: 8_000_000, ErrorRate: 1e-12}
	mustDo(t, ks, &Add{Key: key, Settings: large, Items: numbered(0, 20_000)})
	var want []byte
	ks.Read(func(v View) { want = append(want, v.At(key).DumpBytes(0)...) })

	var writer sync.WaitGroup
	log.store = func(s *Snapshot) error {
		mustDo(t, ks, &Add{Key: key, Settings: large, Items: numbered(20_000, 300_000)})
		require.Greater(t, ks.memory.pool.UndoSize(), int64(maxUndoSize))
		writer.Go(func() {
			_ = ks.Commit(&Entry{}, func(*Tx) {
				if ks.memory.pool.UndoSize() > maxUndoSize {
					t.Error("an entry was applied over the cap")
				}
			})
		})
		for _, page := range s.Images[0].Pages {
			got := s.AppendPage(nil, s.Images[0], page)
			require.Equal(t, string(want[page*slab.PageSize:][:len(got)]), string(got))
		}
		return nil
	}
	err := ks.Freeze().Save()
	require.NoError(t, err)
	writer.Wait()
}

func TestAFailedSnapshotLeavesItsWorkToTheNext(t *testing.T) {
	ks, log := newMemoryKeyspace(t)
	kept, gone := Key{Name: "kept"}, Key{Name: "gone"}
	var last *Snapshot
	save := func(outcome error) {
		log.store = func(s *Snapshot) error {
			last = s
			return outcome
		}
		err := ks.Freeze().Save()
		require.ErrorIs(t, err, outcome)
	}
	mustDo(t, ks, &Create{gone, smallBloom})
	save(nil)
	mustDo(t, ks, &Delete{[]Key{gone}})
	mustDo(t, ks, &Add{Key: kept, Settings: smallBloom, Items: numbered(0, 1)})
	save(errors.New("no room"))
	save(nil)
	require.Len(t, last.Records, 1)
	require.Equal(t, []int{0}, last.Images[0].Pages)
	require.Equal(t, 1, last.Removed.Len())
	require.Equal(t, 1, last.Released.Len())
	save(nil)
	require.Empty(t, last.Records)
}
