package slab

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

func TestLimit(t *testing.T) {
	pool := &Pool{Limit: 100}
	s, err := pool.New(60)
	require.NoError(t, err)
	_, err = pool.New(41)
	require.ErrorIs(t, err, ErrNoMemory)
	require.NoError(t, pool.Charge(40))
	s.ID = 7
	s.Touch(0)
	s.Release()
	require.EqualValues(t, 40, pool.Used())
	require.Zero(t, pool.Dirty())
	require.Equal(t, []Extent{{7, 60}}, slices.Collect(pool.TakeReleased().Extents.All()))
}

func TestAlignment(t *testing.T) {
	for size := uint64(1); size < 4*mapThreshold; size += size/8 + 1 {
		s, err := (&Pool{Limit: MaxSize}).New(size)
		require.NoError(t, err)
		require.Zero(t, uintptr(unsafe.Pointer(&s.Bytes[0]))%LineSize, "size %d", size)
		s.Release()
	}
}

// Each image, some of which fail to be stored, must bring a copy to the moment of its Freeze.
func TestImagesAreExactUnderWrites(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 100, PageSize, 3*PageSize + 5, mapThreshold + 1} {
		pool := &Pool{Limit: MaxSize}
		s, err := pool.New(uint64(size))
		require.NoError(t, err)
		scribble := func() {
			for range rng.IntN(20) {
				at := rng.IntN(size)
				s.Write(uint64(at), bytes.Repeat([]byte{byte(rng.Uint32())}, min(size-at, rng.IntN(150))))
			}
		}
		stored := make([]byte, size)
		for round := range 20 {
			scribble()
			want, image := bytes.Clone(s.Bytes), s.Freeze()
			require.Zero(t, pool.Dirty())
			succeeds := round%3 != 0
			if round == 19 {
				s.Release()
				scribble = func() {}
			}
			for _, page := range image.Pages {
				scribble()
				if succeeds {
					copy(stored[page*PageSize:], image.AppendPage(nil, page))
				}
			}
			image.Close(succeeds)
			require.Zero(t, pool.UndoSize())
			require.True(t, !succeeds || bytes.Equal(want, stored), "size %d, round %d", size, round)
		}
		require.Nil(t, s.Bytes)
	}
}

func TestAGradualSlabKeepsItsBytesAndPages(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, size := range []int{100, hugePageSize, 3*hugePageSize - LineSize, 3*hugePageSize + 1} {
		pool := &Pool{Limit: MaxSize, Gradual: true}
		s, err := pool.New(uint64(size))
		require.NoError(t, err)
		want := make([]byte, size)
		for range 20 {
			var pages []int
			for range 30 {
				at := rng.IntN(size)
				want[at], pages = byte(rng.Uint32()), append(pages, at/PageSize)
				s.Write(uint64(at), want[at:at+1])
			}
			slices.Sort(pages)
			image := s.Freeze()
			require.Equal(t, slices.Compact(pages), image.Pages)
			image.Close(true)
		}
		require.True(t, bytes.Equal(want, s.Bytes), "size %d", size)
		s.Release()
	}
}

func TestMerge(t *testing.T) {
	main, side := &Pool{Limit: 10}, &Pool{Limit: 100}
	s, err := side.New(50)
	require.NoError(t, err)
	main.Merge(side)
	require.EqualValues(t, 50, main.Used())
	require.ErrorIs(t, side.Charge(1), ErrNoMemory)
	s.Release()
	require.Zero(t, main.Used())
}

func TestMappedCountsOnlyLargeSlabs(t *testing.T) {
	main, side := &Pool{Limit: 1 << 30}, &Pool{Limit: 1 << 30}
	_, err := side.New(mapThreshold - 1)
	require.NoError(t, err)
	large, err := side.New(mapThreshold)
	require.NoError(t, err)
	main.Merge(side)
	require.EqualValues(t, mapThreshold, main.Mapped())
	large.Release()
	require.Zero(t, main.Mapped())
}
