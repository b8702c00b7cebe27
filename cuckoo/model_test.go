package cuckoo

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

// model runs a filter beside an exact multiset. A twin gets the same calls one
// item at a time, and is now and then replaced by a restored copy of itself.
type model struct {
	*testing.T
	rng          *rand.Rand
	filter, twin *Filter
	universe     [][]byte
	copies       map[string]uint64
	held         [][]byte
}

const modelTables = 5

func (m *model) add(onlyNew bool) {
	batch := make([][]byte, 1+m.rng.IntN(80))
	spread := 1 + m.rng.IntN(len(m.universe))>>(4*m.rng.IntN(3))
	for i := range batch {
		batch[i] = m.universe[m.rng.IntN(spread)]
	}
	add, added := m.filter.AddHashes, make([]bool, len(batch))
	if onlyNew {
		add = m.filter.AddNewHashes
	}
	done, err := add(hashAll(m.filter, batch), added)
	for i, item := range batch[:done] {
		require.Equal(m, !onlyNew || !m.twin.Contains(item), added[i])
		if added[i] {
			require.NoError(m, m.twin.Add(item))
			m.copies[string(item)]++
			m.held = append(m.held, item)
		}
	}
	require.Equal(m, done == len(batch), err == nil)
	if err != nil {
		// The twin is spared the refused add, and so shows that it changed nothing.
		require.True(m, errors.Is(err, ErrFull) || errors.Is(err, ErrTooManyTables) || errors.Is(err, ErrNoMemory), err)
	}
}

func (m *model) delete(n int) {
	batch := make([][]byte, min(n, len(m.held)))
	for i := range batch {
		at, last := m.rng.IntN(len(m.held)), len(m.held)-1
		batch[i], m.held[at], m.held = m.held[at], m.held[last], m.held[:last]
		m.copies[string(batch[i])]--
		require.True(m, m.twin.Delete(batch[i]))
	}
	deleted := make([]bool, len(batch))
	m.filter.DeleteHashes(hashAll(m.filter, batch), deleted)
	require.NotContains(m, deleted, false)
}

func (m *model) step(deletes int) {
	switch choice := m.rng.IntN(10); {
	case choice == 0:
		m.filter.Compact()
		m.twin.Compact()
		require.Zero(m, m.filter.Deletes())
	case choice == 1:
		m.twin = clone(m, &slab.Pool{Limit: m.filter.pool.Limit}, m.twin)
		m.twin.LimitTables(modelTables)
	case choice < 2+deletes:
		m.delete(m.rng.IntN(80))
	default:
		m.add(choice == 9)
	}
}

func (m *model) check() {
	for i, found := range lookUp(m.filter, m.universe) {
		item := m.universe[i]
		if want := m.copies[string(item)]; found != m.twin.Contains(item) || want > 0 && (!found || m.filter.Copies(item) < want) {
			require.Failf(m, "item lost", "item %d has %d copies", i, want)
		}
	}
	require.Equal(m, uint64(len(m.held)), m.filter.Count())
	require.True(m, bytes.Equal(everything(m.filter), everything(m.twin)), "the twins differ")
	require.Equal(m, m.filter.Size(), m.filter.pool.Used())
	require.Equal(m, m.filter.Size(), m.twin.pool.Used())
}

// checkImages shows that every change was announced: an image taken before it keeps the old bytes.
func (m *model) checkImages(change func()) {
	var images []slab.Image
	before := data(m.filter)
	for _, s := range m.filter.slabs() {
		s.Write(0, s.Bytes)
		images = append(images, s.Freeze())
	}
	change()
	var imaged []byte
	for _, image := range images {
		for _, page := range image.Pages {
			imaged = image.AppendPage(imaged, page)
		}
		image.Close(true)
	}
	require.True(m, bytes.Equal(before, imaged), "a line changed untouched")
}

func runModel(t *testing.T, seed int, f *Filter) {
	t.Helper()
	m := model{T: t, rng: random(seed), filter: f, universe: items(0, 300), copies: map[string]uint64{}}
	m.twin = clone(t, &slab.Pool{Limit: f.pool.Limit}, f)
	m.filter.LimitTables(modelTables)
	m.twin.LimitTables(modelTables)
	for _, deletes := range []int{1, 6, 3} {
		for range 15 {
			m.checkImages(func() { m.step(deletes) })
			m.check()
		}
	}
	m.delete(len(m.held))
	m.check()
	assert.False(t, slices.ContainsFunc(data(f), func(b byte) bool { return b != 0 }))
	f.Compact()
	assert.Equal(t, 1, f.Tables())
	assert.Equal(t, int64(len(data(f))), f.Size())
	f.release()
	assert.Zero(t, f.pool.Used())
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func TestNoSequenceLosesAnItem(t *testing.T) {
	for seed := range scaled(400) {
		rng := random(seed)
		cfg, first, err := Config{
			Capacity: pick[uint64](rng, 1, 4, 20, 100), ErrorRate: pick(rng, 0, 0, 0.9, 0.3, 1e-3, 1e-6),
			BucketSize: pick(rng, 1, 2, 3, 4, 4, 4, 7, 40), MaxIterations: pick(rng, 1, 20, 0),
			Expansion: pick(rng, 0, 1, 2, 2, 3, 8), Salt: rng.Uint64(),
		}.plan()
		require.NoError(t, err)
		// Fingerprints shorter than New would choose make nearly every item collide.
		first.bits = pick(rng, first.bits, first.bits, maxBits, maxBits, 1, 2, 3, 5)
		first, err = newTable(first.shape)
		require.NoError(t, err)
		f, pool := new(Filter), &slab.Pool{Limit: pick[int64](rng, 2000, 1<<16, 1<<16)}
		require.NoError(t, f.build(pool, blueprint{Config: cfg, tables: []table{first}}))
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runModel(t, seed, f) })
	}
}

func TestNoSequenceLosesAnImportedItem(t *testing.T) {
	for seed := range scaled(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			rng := random(seed)
			runModel(t, seed, createImported(t, &slab.Pool{Limit: 1 << 14}, header{
				Buckets: pick[uint64](rng, 1, 2, 16, 64), BucketSize: pick[uint16](rng, 1, 2, 3, 4, 9),
				MaxIterations: pick[uint16](rng, 1, 20, 500), Expansion: pick[uint16](rng, 0, 1, 2, 8),
			}))
		})
	}
}
