package filter

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	bystander = Key{DB: 1, Name: "bystander"}
	worked    = Key{Name: "worked"}
	twinKey   = Key{Name: "twin"}
)

func addCrowd(t *testing.T, ks *Keyspace, lifetime time.Duration) (keys []Key) {
	for _, name := range numbered(0, 1000) {
		key := Key{Name: string(name)}
		keys = append(keys, key)
		mustDo(t, ks, &Create{key, smallBloom})
		mustDo(t, ks, &Expire{Key: key, Millis: lifetime.Milliseconds(), Relative: true})
	}
	return keys
}

// holdOpen commits mutations, and returns while their entry is in its first pause. The entry goes on at finish.
func holdOpen(t *testing.T, ks *Keyspace, mutations ...Mutation) (finish func()) {
	resume, paused, done := make(chan struct{}), false, make(chan error)
	ks.pacer.stretch, ks.pacer.giveWay = 0, func() {
		paused = true
		<-resume
	}
	go func() { done <- ks.Commit(&Entry{Mutations: mutations}, nil) }()
	synctest.Wait()
	require.True(t, paused)
	return func() {
		close(resume)
		require.NoError(t, <-done)
		synctest.Wait()
	}
}

// look reads a key, and returns a channel that has an answer unless the reader is waiting.
func look(ks *Keyspace, key Key) (exists chan bool) {
	exists = make(chan bool, 1)
	go ks.ReadKeys(func(b *Busy) bool { return b.Has(key.DB, []byte(key.Name)) }, func(v View) { exists <- v.At(key) != nil })
	synctest.Wait()
	return exists
}

func requireAnswer(t *testing.T, want bool, exists chan bool) {
	t.Helper()
	require.Len(t, exists, 1, "the reader is waiting")
	require.Equal(t, want, <-exists)
}

func TestLongEntryHoldsUpOnlyItsOwnKeys(t *testing.T) {
	large := Settings{Kind: Bloom, Capacity: 1e6, ErrorRate: 0.01, Expansion: 2}
	for name, arrange := range map[string]func(*testing.T, *Keyspace) (m Mutation, busy Key, remains bool){
		"copy": func(t *testing.T, ks *Keyspace) (Mutation, Key, bool) {
			mustDo(t, ks, &Create{worked, large})
			return &Copy{Transfer{From: worked, To: twinKey}}, twinKey, true
		},
		"restore": func(t *testing.T, ks *Keyspace) (Mutation, Key, bool) {
			mustDo(t, ks, &Create{worked, large})
			return wholeDump(ks, worked, twinKey), twinKey, true
		},
		"adds": func(*testing.T, *Keyspace) (Mutation, Key, bool) {
			return &Add{Key: worked, Settings: large, Items: numbered(0, 5000)}, worked, true
		},
		"compaction": func(t *testing.T, ks *Keyspace) (Mutation, Key, bool) {
			settings := Settings{Kind: Cuckoo, Capacity: 4000, BucketSize: 4, MaxIterations: 20, Expansion: 1}
			mustDo(t, ks, &Add{Key: worked, Settings: settings, Items: numbered(0, 6000)})
			mustDo(t, ks, &DeleteItems{worked, numbered(0, 3000)})
			return &Compact{worked}, worked, true
		},
		"delete": func(t *testing.T, ks *Keyspace) (Mutation, Key, bool) {
			keys := addCrowd(t, ks, time.Hour)
			return &Delete{keys}, keys[0], false
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ks, _ := newMemoryKeyspace(t)
				mustDo(t, ks, &Create{bystander, smallBloom})
				m, busy, remains := arrange(t, ks)
				earlier := Key{DB: 2, Name: "earlier"}
				finish := holdOpen(t, ks, &Create{earlier, smallBloom}, m)

				requireAnswer(t, true, look(ks, bystander))
				ofBusy, ofEarlier, ofAll := look(ks, busy), look(ks, earlier), make(chan bool, 1)
				go ks.Read(func(View) { ofAll <- true })
				synctest.Wait()
				require.Zero(t, len(ofBusy)+len(ofEarlier)+len(ofAll), "a reader saw half an entry")

				finish()
				requireAnswer(t, remains, ofBusy)
				requireAnswer(t, true, ofEarlier)
				requireAnswer(t, true, ofAll)
			})
		})
	}
}

func TestALongReadInAnEntryLetsOtherReadersIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ks, _ := newMemoryKeyspace(t)
		mustDo(t, ks, &Create{bystander, smallBloom})
		resume := make(chan struct{})
		ks.pacer.stretch, ks.pacer.giveWay = 0, func() { <-resume }
		go func() { _ = ks.Commit(&Entry{}, func(tx *Tx) { tx.GiveWay() }) }()
		synctest.Wait()
		require.NotNil(t, ks.busy)
		requireAnswer(t, true, look(ks, bystander))
		close(resume)
	})
}

func TestExpiringKeysVanishTogetherAndHoldUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ks, _ := newMemoryKeyspace(t)
		ks.committer.member = 1 // a member hides nothing by its own clock
		mustDo(t, ks, &Create{bystander, smallBloom})
		keys := addCrowd(t, ks, time.Second)
		time.Sleep(time.Second)
		finish := holdOpen(t, ks)
		requireAnswer(t, true, look(ks, bystander))
		for _, key := range keys {
			requireAnswer(t, false, look(ks, key))
		}
		finish()
	})
}

func TestFlushShowsItsEntryWholeOrNotAtAll(t *testing.T) {
	flush, create := &Flush{}, &Create{bystander, smallBloom}
	synctest.Test(t, func(t *testing.T) {
		ks, _ := newMemoryKeyspace(t)
		keys := addCrowd(t, ks, time.Hour)
		finish := holdOpen(t, ks, create, flush)
		requireAnswer(t, true, look(ks, bystander))
		requireAnswer(t, false, look(ks, keys[0]))
		finish()
	})
	synctest.Test(t, func(t *testing.T) {
		ks, _ := newMemoryKeyspace(t)
		keys := addCrowd(t, ks, time.Hour)
		finish := holdOpen(t, ks, flush, create)
		requireAnswer(t, false, look(ks, bystander))
		flushed := look(ks, keys[0])
		require.Empty(t, flushed)
		finish()
		requireAnswer(t, false, flushed)
	})
}

func TestReaderThatWaitedComesBeforeTheNextEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ks, _ := newMemoryKeyspace(t)
		resume := make(chan struct{})
		ks.pacer.stretch, ks.pacer.giveWay = 0, func() { <-resume }
		go func() {
			ks.Apply(1, &Entry{MemoryLimit: 1 << 30, Mutations: []Mutation{&Add{Key: worked, Settings: smallBloom, Items: numbered(0, 5000)}}}, nil)
			ks.Apply(2, &Entry{Mutations: []Mutation{&Delete{[]Key{worked}}}}, nil)
		}()
		synctest.Wait()
		exists := look(ks, worked)
		close(resume)
		require.True(t, <-exists)
		synctest.Wait()
	})
}

func TestLongReaderGivesWayToOthers(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	keys := addCrowd(t, ks, time.Hour)
	pauses := 0
	ks.pacer.stretch, ks.pacer.giveWay = 0, func() {
		pauses++
		require.False(t, ks.lock.writers.TryLock(), "a writer could get far enough to block readers")
		ks.Read(func(v View) { require.NotNil(t, v.At(keys[0])) })
	}
	ks.ReadLong(func(v View) {
		filters, _ := v.Scan(0, 0, len(keys))
		require.Len(t, slices.Collect(filters), len(keys))
	})
	require.Positive(t, pauses)
}
