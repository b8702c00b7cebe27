package filter

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/internal/slab"
)

// windowRig is a lone server on a fake clock, whose log and snapshots outlast a restart.
type windowRig struct {
	Log
	t  *testing.T
	ks *Keyspace
	// now is the true time, and the wall clock is ahead of it by offset.
	now, offset time.Duration

	header  []byte
	records map[uint64][]byte
	slabs   map[uint64][]byte
	entries [][]byte // since the snapshot
	logged  int
}

func newWindowRig(t *testing.T) *windowRig {
	r := &windowRig{t: t, records: map[uint64][]byte{}, slabs: map[uint64][]byte{}}
	r.ks = r.recovered()
	return r
}

func (r *windowRig) Append(entry *Entry, observe func(*Tx)) error {
	r.entries, r.logged = append(r.entries, entry.Append(nil)), r.logged+1
	r.ks.Apply(r.ks.Index()+1, entry, observe)
	return nil
}

func (r *windowRig) Store(s *Snapshot) error {
	r.header, r.entries = s.Header, nil
	for _, record := range s.Records {
		r.records[record.ID] = record.Bytes
	}
	for id := range s.Removed.All() {
		delete(r.records, id)
	}
	for _, image := range s.Images {
		stored := r.slabs[image.Slab.ID]
		if stored == nil {
			stored = make([]byte, len(image.Slab.Bytes))
		}
		for _, page := range image.Pages {
			copy(stored[page*slab.PageSize:], s.AppendPage(nil, image, page))
		}
		r.slabs[image.Slab.ID] = stored
	}
	for extent := range s.Released.All() {
		delete(r.slabs, extent.ID)
	}
	return nil
}

func (r *windowRig) recovered() *Keyspace {
	ks := New(r, 1<<30, func() time.Time { return time.Unix(1_800_000_000, 0).Add(r.now + r.offset) })
	ks.steady.uptime = func() time.Duration { return r.now }
	r.t.Cleanup(ks.Close)
	if r.header != nil {
		_, err := ks.RestoreHeader(r.header)
		require.NoError(r.t, err)
	}
	require.NoError(r.t, ks.Restore(func(restore Restorer) error {
		for id, record := range r.records {
			slabs, err := restore(Record{id, record})
			require.NoError(r.t, err)
			for _, s := range slabs {
				copy(s.Bytes, r.slabs[s.ID])
			}
		}
		return nil
	}))
	for _, data := range r.entries {
		entry, err := DecodeEntry(data)
		require.NoError(r.t, err)
		ks.Apply(ks.Index()+1, entry, nil)
	}
	return ks
}

// restart comes back after a stop of that length, and checks that the log gives the same state again.
func (r *windowRig) restart(stop time.Duration) {
	before := describeWindows(r.ks)
	r.now += stop
	r.ks = r.recovered()
	require.Equal(r.t, before, describeWindows(r.ks))
	r.wait(0)
}

func describeWindows(ks *Keyspace) map[Key]string {
	all := map[Key]string{}
	ks.Each(func(v View, f *Filter) {
		all[f.Key()] = fmt.Sprintf("%x %d %d", f.DumpHeader(), v.UsedMemory(), f.version)
		for _, s := range f.Slabs() {
			all[f.Key()] += string(s.Bytes)
		}
	})
	return all
}

// wait lets time pass, and logs the entries that RunExpiry would.
func (r *windowRig) wait(span time.Duration) {
	for end := r.now + span; ; {
		left, exists := r.ks.firstDeadline()
		due := r.now + time.Duration(left)*time.Millisecond
		if !exists || due > end {
			r.now = end
			return
		}
		r.now = due
		require.NoError(r.t, r.ks.ExpireDue())
	}
}

func (r *windowRig) add(key Key, items [][]byte) (result Result) {
	require.NoError(r.t, r.ks.Commit(&Entry{Mutations: []Mutation{&Add{Key: key, NoCreate: true, Items: items}}}, func(tx *Tx) {
		result = tx.Next()
		result.Changed = slices.Clone(result.Changed)
	}))
	require.NoError(r.t, result.Err)
	return result
}

func (r *windowRig) lookUp(key Key, items [][]byte) []bool {
	found := make([]bool, len(items))
	r.ks.Read(func(v View) { require.NoError(r.t, v.At(key).Lookup(items, found)) })
	return found
}

func (r *windowRig) dumpAndLoad(from, to Key) {
	f, header := r.filter(from), &LoadHeader{Key: to, Dump: 1}
	r.ks.Read(func(v View) { header.Header = v.DumpHeader(f) })
	mustDo(r.t, r.ks, header)
	for offset := uint64(0); offset < f.DumpSize(); offset += uint64(len(f.DumpBytes(offset))) {
		mustDo(r.t, r.ks, &LoadChunk{Key: to, Dump: 1, Offset: offset, Bytes: f.DumpBytes(offset)})
	}
}

func (r *windowRig) filter(key Key) (f *Filter) {
	r.ks.Read(func(v View) { f = v.At(key) })
	return f
}

func countTrue(flags []bool) int {
	return len(slices.DeleteFunc(slices.Clone(flags), func(flag bool) bool { return !flag }))
}

func windowOf(length time.Duration, capacity uint64, rate float64) Settings {
	return Settings{Kind: Bloom, Capacity: capacity, ErrorRate: rate, Expansion: 2, Window: length}
}

var seenKey = Key{Name: "seen"}

// The rate is so low that the filter's answers are exact.
func TestAWindowMatchesAnExactModel(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 17))
			window := []time.Duration{time.Second, 7 * time.Second, 20 * time.Minute}[seed%3]
			m := windowModel{windowRig: newWindowRig(t), rng: rng, window: window, key: seenKey, lastAdd: map[int]time.Duration{}}
			settings := windowOf(window, 1<<rng.IntN(10), 1e-12)
			settings.Expansion, settings.Salt = 1+rng.IntN(3), rng.Uint64()
			mustDo(t, m.ks, &Create{m.key, settings})
			for range 250 {
				m.act()
				m.check()
			}
			mustDo(t, m.ks, &Delete{[]Key{m.key}})
			require.Zero(t, m.ks.UsedMemory())
		})
	}
}

type windowModel struct {
	*windowRig
	rng     *rand.Rand
	window  time.Duration
	key     Key
	lastAdd map[int]time.Duration
	// lateUntil is how long items may linger, as the last stop looked shorter than it was.
	lateUntil time.Duration
}

var windowUniverse = numbered(0, 400)

func (m *windowModel) upTo(windows float64) time.Duration {
	return time.Duration(m.rng.Float64() * windows * float64(m.window)).Truncate(time.Millisecond)
}

func (m *windowModel) act() {
	switch roll := m.rng.IntN(100); {
	case roll < 40:
		m.addSome()
	case roll < 75:
		m.wait(m.upTo(0.3))
	case roll < 77:
		m.wait(m.upTo(5))
	case roll < 82:
		require.NoError(m.t, m.ks.Freeze().Save())
	case roll < 88:
		m.restart(m.upTo([]float64{0, 0.5, 1000}[m.rng.IntN(3)]))
	case roll < 89: // the clock is set back during a stop
		m.offset -= m.upTo(100)
		m.restart(m.upTo(1))
		m.lateUntil = m.now + m.window*5/4
	case roll < 95: // the clock steps either way, and a write puts that on record
		m.offset += m.upTo(200) - 100*m.window
		m.addSome()
	default:
		m.move()
	}
}

func (m *windowModel) addSome() {
	var items [][]byte
	var isNew []bool
	present, among := m.lookUp(m.key, windowUniverse), 1+m.rng.IntN(len(windowUniverse))
	for range 1 + m.rng.IntN([]int{2, 10, 600}[m.rng.IntN(3)]) {
		item := m.rng.IntN(among)
		items, isNew = append(items, windowUniverse[item]), append(isNew, !present[item])
		present[item], m.lastAdd[item] = true, m.now
	}
	result := m.add(m.key, items)
	require.Nil(m.t, result.Refused)
	require.Equal(m.t, isNew, result.Changed)
}

// move takes the filter to another key, in one of the three ways.
func (m *windowModel) move() {
	from, to := m.key, Key{uint8(m.rng.IntN(2)), fmt.Sprint(m.rng.Uint64())}
	switch m.rng.IntN(3) {
	case 0:
		mustDo(m.t, m.ks, &Rename{Transfer{From: from, To: to}})
	case 1:
		mustDo(m.t, m.ks, &Copy{Transfer{From: from, To: to}})
	default:
		require.NoError(m.t, m.ks.Commit(&Entry{}, nil)) // puts a step of the wall clock on record, as a minute would
		m.dumpAndLoad(from, to)
	}
	mustDo(m.t, m.ks, &Delete{[]Key{from}})
	m.key = to
}

func (m *windowModel) check() {
	found := m.lookUp(m.key, windowUniverse)
	for item, isFound := range found {
		last, added := m.lastAdd[item]
		age := m.now - last
		if !isFound && added && age <= m.window || isFound && (!added || age >= m.window*5/4 && m.now >= m.lateUntil) {
			m.t.Fatalf("item %d: found %v, added %v, %v ago", item, isFound, added, age)
		}
	}
	require.EqualValues(m.t, countTrue(found), m.filter(m.key).Count())
}

func TestAStepOfTheClockIsOnRecordWithinAMinute(t *testing.T) {
	r := newWindowRig(t)
	mustDo(t, r.ks, &Add{Key: seenKey, Settings: windowOf(time.Hour, 100, 1e-9), Items: numbered(0, 1)})
	r.wait(time.Second)
	r.offset = 24 * time.Hour
	r.wait(time.Minute)
	r.restart(58 * time.Minute)
	require.Equal(t, []bool{true}, r.lookUp(seenKey, numbered(0, 1)))
	r.wait(16 * time.Minute)
	require.Equal(t, []bool{false}, r.lookUp(seenKey, numbered(0, 1)))
}

func TestAFollowerThatHasSeenAStampGoesOnStamping(t *testing.T) {
	r := newWindowRig(t)
	r.ks.FollowSteadyTime(5000, true)
	r.now += time.Second
	require.EqualValues(t, 6000, r.ks.SteadyTime())
}

func TestADumpGoesByTheWallClockOfItsOwnTime(t *testing.T) {
	for _, step := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		r, loaded := newWindowRig(t), Key{Name: "loaded"}
		mustDo(t, r.ks, &Add{Key: seenKey, Settings: windowOf(time.Hour, 100, 1e-9), Items: numbered(0, 1)})
		r.wait(time.Second)
		r.offset = step
		r.wait(30 * time.Minute)
		r.dumpAndLoad(seenKey, loaded)
		r.wait(29 * time.Minute)
		require.Equal(t, []bool{true}, r.lookUp(loaded, numbered(0, 1)))
		r.wait(16 * time.Minute)
		require.Equal(t, []bool{false}, r.lookUp(loaded, numbered(0, 1)))
	}
}

func TestAWindowKeepsItsRateAndGivesMemoryBack(t *testing.T) {
	const capacity, rate, most, steps, window = 20_000, 0.001, 1.7, 40, time.Hour
	r, next, absent := newWindowRig(t), 0, numbered(-500/rate, 0)
	plain, err := windowOf(0, capacity, rate).Size()
	require.NoError(t, err)
	mustDo(t, r.ks, &Create{seenKey, windowOf(window, capacity, rate)})
	add := func(count int) {
		require.Nil(t, r.add(seenKey, numbered(next, next+count)).Refused)
		next, r.entries = next+count, nil
		require.Less(t, r.filter(seenKey).EstimatedErrorRate(), rate)
	}
	steadily := func(windows float64) (peak float64) {
		for range int(windows * steps) {
			add(capacity / steps)
			peak = max(peak, float64(r.filter(seenKey).Memory())/float64(plain))
			r.wait(window / steps)
		}
		return peak
	}
	checkRate := func() { require.Less(t, countTrue(r.lookUp(seenKey, absent)), 500) }
	require.Less(t, steadily(3), most)
	checkRate()
	for range 100 {
		add(capacity)
	}
	checkRate()
	require.Greater(t, steadily(1.25), 100.0)
	require.Less(t, steadily(1.25), 2.0)
	require.Less(t, steadily(1), most)
	r.wait(window * 5 / 4)
	require.Less(t, r.ks.UsedMemory(), int64(1000))
}

func TestALastingLoadSettlesInFewLayers(t *testing.T) {
	r := newWindowRig(t)
	mustDo(t, r.ks, &Create{seenKey, windowOf(time.Hour, 1000, 0.001)})
	for range 200 {
		r.add(seenKey, numbered(0, 1000)) // each is renewed in every generation
		r.wait(time.Minute)
	}
	require.LessOrEqual(t, len(r.filter(seenKey).Slabs()), 6)
	require.InDelta(t, 1000, r.filter(seenKey).Count(), 10)
}

func TestAFullWindowRefusesOnlyNewItems(t *testing.T) {
	r, settings := newWindowRig(t), windowOf(time.Hour, 120, 1e-9)
	settings.Expansion = 0
	mustDo(t, r.ks, &Create{seenKey, settings})
	result := r.add(seenKey, numbered(0, 130))
	require.Equal(t, 120, countTrue(result.Changed))
	require.Equal(t, slices.Repeat([]error{bloom.ErrFull}, 10), result.Refused[120:])
	r.wait(30 * time.Minute)
	require.Equal(t, []error{nil, bloom.ErrFull, nil}, r.add(seenKey, [][]byte{[]byte("0"), []byte("new"), []byte("1")}).Refused)
	r.wait(45 * time.Minute)
	require.Equal(t, []bool{true, true, false}, r.lookUp(seenKey, numbered(0, 3)))
	r.wait(time.Hour)
	for i := range 500 { // the full capacity, at a steady rate
		require.Nil(t, r.add(seenKey, numbered(i, i+1)).Refused)
		r.wait(30 * time.Second)
	}
}

func TestAWindowAtTheMemoryLimitRefusesWhatItCannotKeep(t *testing.T) {
	r := newWindowRig(t)
	mustDo(t, r.ks, &Add{Key: seenKey, Settings: windowOf(time.Hour, 1000, 1e-9), Items: numbered(0, 1)})
	r.ks.SetMaxMemory(1)
	require.Nil(t, r.add(seenKey, numbered(0, 2)).Refused)
	r.wait(30 * time.Minute)
	require.Equal(t, []error{ErrNoMemory}, r.add(seenKey, numbered(0, 1)).Refused, "an item that is present, but cannot be renewed")
	r.restart(time.Hour)
	require.Zero(t, r.filter(seenKey).Count())
	r.ks.SetMaxMemory(1 << 20)
	require.Equal(t, []bool{true}, r.add(seenKey, numbered(0, 1)).Changed)
	_, err := r.ks.Do(&Create{Key{Name: "large"}, windowOf(time.Hour, 1_000_000, 0.001)})
	require.ErrorIs(t, err, ErrNoMemory)
}

func TestManyWindowsTurnInFewShortEntries(t *testing.T) {
	const filters = 5 * maxTurns
	r := newWindowRig(t)
	fill := func() {
		for i := range filters {
			mustDo(t, r.ks, &Add{Key: Key{Name: fmt.Sprint(i)}, Settings: windowOf(100*time.Second, 10, 0.01), Items: numbered(0, 1)})
			r.wait(2 * time.Millisecond)
		}
		r.logged = 0
	}
	fill()
	r.wait(time.Hour)
	require.Empty(t, r.ks.turns.queue)
	require.Less(t, r.logged, 20)

	fill()
	require.NoError(t, r.ks.Freeze().Save())
	r.now += time.Hour
	require.NoError(t, r.ks.ExpireDue())
	require.Len(t, r.ks.turns.queue, filters-maxTurns)
	require.True(t, maps.Equal(describeWindows(r.ks), describeWindows(r.recovered())), "a replay turns the same filters")
}

func TestAnIdleWindowTurnsAndCancelsNoWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ks, _ := newMemoryKeyspace(t)
		go ks.RunExpiry(t.Context())
		mustDo(t, ks, &Add{Key: seenKey, Settings: windowOf(time.Hour, 100, 0.01), Items: numbered(0, 9)})
		watches := []Watch{{seenKey, ks.Index()}}
		for _, step := range []struct {
			wait  time.Duration
			count uint64
		}{{time.Hour, 9}, {15 * time.Minute, 0}} {
			<-time.After(step.wait)
			ks.Read(func(v View) {
				require.Equal(t, step.count, v.At(seenKey).Count())
				require.False(t, v.Changed(watches))
			})
		}
	})
}

func TestATurnDoesNotHoldUpTheMoveOfItsSlot(t *testing.T) {
	r := newWindowRig(t)
	s := shard{r.ks, t}
	s.must(ClaimSlots, 0)
	mustDo(t, r.ks, &Add{Key: movingKey, Settings: windowOf(time.Hour, 100, 0.01), Items: numbered(0, 9)})
	move := s.must(LeaveSlots, 0)
	r.wait(2 * time.Hour)
	require.Zero(t, r.filter(movingKey).Count())
	s.must(ReleaseSlots, move)
}

func TestAWindowCannotStandForASource(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	declared, declaration := Key{Name: "declared"}, Declaration{Settings: smallBloom, Source: "table"}
	create := &Create{seenKey, windowOf(time.Hour, 100, 0.01)}
	mustDo(t, ks, create)
	mustDo(t, ks, &Declare{Key: declared, Declaration: declaration})
	for m, want := range map[Mutation]error{
		&Trust{seenKey}: errTrustWindow,
		&BeginRebuild{Key: seenKey, Settings: smallBloom}: errRebuildWindow,
		&Declare{Key: seenKey, Declaration: declaration}:  ErrDeclareWindow,
		&Rename{Transfer{seenKey, declared, true}}:        ErrDeclareWindow,
		&Copy{Transfer{seenKey, declared, true}}:          ErrDeclareWindow,
	} {
		_, err := ks.Do(m)
		require.ErrorIs(t, err, want)
	}
	ks.Read(func(v View) {
		for _, m := range []Mutation{create, &Add{Settings: create.Settings}, &LoadHeader{Dump: 1, Header: v.At(seenKey).DumpHeader()}} {
			require.ErrorIs(t, (&Entry{Mutations: []Mutation{m}}).CheckLevel(ReleasedLevel), ErrLevel)
		}
	})
}
