package murmur

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/spaolacci/murmur3"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func randomItems(count int, length func(i int) int) [][]byte {
	source := rand.NewChaCha8([32]byte{})
	items := make([][]byte, count)
	for i := range items {
		items[i] = make([]byte, length(i))
		_, _ = source.Read(items[i])
	}
	return items
}

func requireLibrarySums(t *testing.T, items [][]byte) {
	// The extra hash shows a write past the end.
	want, got := make([]Hash, len(items)+1), make([]Hash, len(items)+1)
	for i, item := range items {
		want[i].H1, want[i].H2 = murmur3.Sum128WithSeed(item, seed)
	}
	oneByOne := func(hashes []Hash, items [][]byte) { // Too few for a vector.
		for i := range items {
			SumAll(hashes[i:], items[i:i+1])
		}
	}
	fetching := func(hashes []Hash, items [][]byte) {
		SumAllFetching(hashes, items, make([]byte, 1), make([]uint64, len(items)*7%301))
	}
	for _, sum := range []func([]Hash, [][]byte){SumAll, fetching, oneByOne, sumEachGo} {
		clear(got)
		sum(got, items)
		require.Equal(t, want, got)
	}
}

func TestOutputsArePinned(t *testing.T) {
	const fox = "The quick brown fox jumps over the lazy dog"
	require.Equal(t, Hash{0x392b208a1daabbb3, 0x93b0608fe302957a}, Sum(nil))
	require.Equal(t, Hash{0x738a7f3bd2633121, 0xf94573727ec016e5}, Sum([]byte(fox)))
	require.Equal(t, uint64(0x5589ca33042a861b), Sum64A([]byte(fox), 0))
	require.Equal(t, uint64(0xb456bcfc34c2cb2c), Mix(1))
}

func TestSumAllOfEveryLength(t *testing.T) {
	for length := range 600 {
		requireLibrarySums(t, randomItems(9, func(int) int { return length }))
	}
}

func TestSumAllOfMixedLengths(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for count := range 300 {
		longest := []int{3, 20, 70, 530, 2000}[count%5]
		requireLibrarySums(t, randomItems(count, func(int) int { return random.IntN(longest) }))
	}
	requireLibrarySums(t, make([][]byte, 20))
}

func TestSumAllStaysOnAnItemsPage(t *testing.T) {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	require.NoError(t, err)
	defer func() { require.NoError(t, unix.Munmap(pages)) }()
	page := pages[size : 2*size]
	require.NoError(t, unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE))
	_, _ = rand.NewChaCha8([32]byte{}).Read(page)

	var items [][]byte
	for length := range 100 {
		items = append(items, page[size-length:], page[:length], page[:3*length])
	}
	requireLibrarySums(t, items)
}

func TestSumAllRefusesShortHashes(t *testing.T) {
	require.Panics(t, func() { SumAll(make([]Hash, 15, 16), make([][]byte, 16)) })
}

func BenchmarkSumAll(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, test := range []struct {
		name     string
		from, to int
	}{{"4", 4, 4}, {"16", 16, 16}, {"36", 36, 36}, {"200", 200, 200}, {"mixed", 1, 64}} {
		b.Run(test.name, func(b *testing.B) {
			// Enough batches that the processor cannot learn their lengths.
			const batch, batches = 100, 64
			items := randomItems(batch*batches, func(int) int { return test.from + random.IntN(test.to-test.from+1) })
			hashes := make([]Hash, batch)
			for i := 0; b.Loop(); i++ {
				SumAll(hashes, items[i%batches*batch:][:batch])
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*batch), "ns/item")
		})
	}
}
