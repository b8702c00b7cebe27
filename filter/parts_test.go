package filter

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

// These tests build each part of a keyspace alone.

func newFilter(t *testing.T, pool *slab.Pool) *Filter {
	f, err := smallBloom.create(pool)
	require.NoError(t, err)
	return f
}

func TestCatalogKeepsSlotsDense(t *testing.T) {
	var names catalog
	a, b, c, newB := new(Filter), new(Filter), new(Filter), new(Filter)
	require.Nil(t, names.put(Key{1, "a"}, a))
	require.Nil(t, names.put(Key{1, "b"}, b))
	require.Nil(t, names.put(Key{1, "c"}, c))
	require.Nil(t, names.find(Key{0, "a"}))

	require.Same(t, b, names.put(Key{1, "b"}, newB))
	names.remove(a)
	require.Nil(t, names.find(Key{1, "a"}))
	require.Same(t, newB, names.find(Key{1, "b"}))

	top, cursor := names.scan(1, 0, 1)
	require.Equal(t, []*Filter{newB}, top)
	rest, cursor := names.scan(1, cursor, 5)
	require.Equal(t, []*Filter{c}, rest)
	require.Zero(t, cursor)
}

func TestDeadlinesSignalOnlyANewFirst(t *testing.T) {
	d := deadlines{earlier: make(chan struct{}, 1)}
	soon, late, never := &Filter{deadline: 10}, &Filter{deadline: 20, db: 1}, new(Filter)
	d.add(soon)
	require.Len(t, d.earlier, 1)
	<-d.earlier
	d.add(late)
	d.add(never)
	require.Empty(t, d.earlier)
	require.Equal(t, [Databases]int{1, 1}, d.counts)

	d.set(late, 5)
	require.Len(t, d.earlier, 1)
	require.Same(t, late, d.first())
	d.set(late, 0)
	require.Same(t, soon, d.first())

	// A member that is refilled from another's snapshot must wake its expiry.
	refilled := deadlines{earlier: make(chan struct{}, 1)}
	refilled.takeFrom(&d)
	require.Len(t, refilled.earlier, 1)
	require.Nil(t, d.first())
	refilled.remove(soon)
	require.Nil(t, refilled.first())
	require.Zero(t, refilled.counts)
}

func TestMemoryAccountKeepsRoomForANewKey(t *testing.T) {
	var account memoryAccount
	account.limit.Store(1000 + newKeyReserve)
	account.reserved.Store(100)
	account.beginMutation(account.entryLimit())
	require.NoError(t, account.charge(400))

	account.beginMutation(account.entryLimit())
	_, err := account.pool.New(501)
	require.ErrorIs(t, err, ErrNoMemory)
	_, err = account.pool.New(500)
	require.NoError(t, err)
	require.ErrorIs(t, account.charge(1), ErrNoMemory)
	require.EqualValues(t, 1000, account.used())
}

func TestChangeSetListsLivingFiltersOnce(t *testing.T) {
	var changes changeSet
	kept, gone := newFilter(t, nil), newFilter(t, nil)
	gone.id = 7
	changes.add(kept)
	changes.add(kept)
	changes.add(gone)
	gone.free()
	changes.remove(gone)
	require.EqualValues(t, 1, changes.alive)

	taken := changes.take()
	require.Zero(t, changes)
	changes.add(kept) // while the snapshot is being written
	changes.putBack(taken)
	require.Equal(t, []*Filter{kept}, changes.filters)
	require.Equal(t, []uint64{7}, slices.Collect(changes.removed.All()))
}

func TestStagingReservesMemoryUntilAdoption(t *testing.T) {
	var account memoryAccount
	area := newStagingArea(&account)
	size, err := smallBloom.Size()
	require.NoError(t, err)
	account.limit.Store(int64(2*size - 1))

	staged, err := area.create(smallBloom, account.used)
	require.NoError(t, err)
	_, err = area.create(smallBloom, account.used)
	require.ErrorIs(t, err, ErrNoMemory)
	require.EqualValues(t, size, account.reserved.Load())

	f := area.adopt(staged)
	require.Zero(t, account.reserved.Load())
	require.EqualValues(t, size, account.used())
	f.free()
	require.Zero(t, account.used())
}

// fakeGroup has members at one level, and calls a function for each entry.
type fakeGroup struct {
	level    Level
	onAppend func(*Entry)
}

func (g fakeGroup) Level() Level { return g.level }

func (g fakeGroup) Append(entry *Entry, _ func(*Tx)) error {
	g.onAppend(entry)
	return nil
}

func TestCommitterHoldsBackExpiryWhileAnEntryIsInFlight(t *testing.T) {
	c := committer{clock: func() time.Time { return time.UnixMilli(100) }}
	var during int64
	c.appender = fakeGroup{onAppend: func(*Entry) { during = c.expiredUpTo(200) }}
	var entry Entry
	require.NoError(t, c.commit(&entry, nil))
	require.EqualValues(t, 100, entry.Time)
	require.EqualValues(t, 100, during)
	require.EqualValues(t, 200, c.expiredUpTo(200))
	c.member = 1
	require.Zero(t, c.expiredUpTo(200))
}

func TestCommitterRefusesAWriteUntilEveryMemberHasItsLevel(t *testing.T) {
	appended := 0
	group := fakeGroup{ReleasedLevel, func(*Entry) { appended++ }}
	c := committer{appender: group, member: 1, clock: time.Now}
	newer := &Entry{Rules: NewestLevel + 1}
	require.ErrorIs(t, c.commit(newer, nil), ErrLevel)
	require.Zero(t, appended)
	require.NoError(t, c.commit(&Entry{}, nil))

	group.level = newer.Level()
	c.appender = group
	require.NoError(t, c.commit(newer, nil))
	require.Equal(t, 2, appended)

	c.member = 0
	require.Equal(t, NewestLevel, c.level())
}

func TestJournalGrowsWholeOrNotAtAll(t *testing.T) {
	require.Equal(t, journalSlabSize, hashesPerSlab*murmur.Size)
	var j journal
	pool := &slab.Pool{Limit: 2 * journalSlabSize}
	items := numbered(0, 2*hashesPerSlab+1)
	require.ErrorIs(t, j.append(pool, items), ErrNoMemory)
	require.Zero(t, pool.Used())

	require.NoError(t, j.append(pool, items[:hashesPerSlab+1]))
	j.trim(hashesPerSlab + 1)
	require.NoError(t, j.append(pool, items[hashesPerSlab+1:]))
	last := j.read(make([]murmur.Hash, 5), 2*hashesPerSlab)
	require.Equal(t, []murmur.Hash{murmur.Sum(items[2*hashesPerSlab])}, last)
}

func TestEveryKindHasItsNameAndKeepsItsSettings(t *testing.T) {
	for i := range kinds {
		kind, known := KindNamed(Kind(i).String())
		require.True(t, known)
		require.EqualValues(t, i, kind)
		f, err := Settings{Kind: kind, Capacity: 100, ErrorRate: 0.01, Expansion: 2, Salt: 9}.create(nil)
		require.NoError(t, err)
		twin, err := f.Settings().create(nil)
		require.NoError(t, err)
		require.Equal(t, f.DumpHeader(), twin.DumpHeader())
	}
	_, known := KindNamed("ribbon")
	require.False(t, known)
}
