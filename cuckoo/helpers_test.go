package cuckoo

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

// absent is the number of the first item that no test adds.
const absent = 1 << 40

func item(number int) []byte {
	return binary.LittleEndian.AppendUint64([]byte("an item:"), uint64(number))
}

func items(from, to int) [][]byte {
	all, flat := make([][]byte, 0, to-from), make([]byte, 0, 16*(to-from))
	for number := from; number < to; number++ {
		flat = append(flat, item(number)...)
		all = append(all, flat[len(flat)-16:])
	}
	return all
}

// inChunks passes items from..to-1 to visit, reusing their memory.
func inChunks(from, to int, visit func(chunk [][]byte)) {
	chunk := items(0, min(to-from, 1000))
	for ; from < to; from += len(chunk) {
		chunk = chunk[:min(len(chunk), to-from)]
		for i := range chunk {
			binary.LittleEndian.PutUint64(chunk[i][8:], uint64(from+i))
		}
		visit(chunk)
	}
}

func random(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

func roomyPool() *slab.Pool { return &slab.Pool{Limit: math.MaxInt64} }

func newIn(pool *slab.Pool, config Config) (*Filter, error) {
	h := new(Hosted)
	return &h.Filter, h.Create(pool, config)
}

func restoreIn(pool *slab.Pool, record []byte) (*Filter, error) {
	h := new(Hosted)
	return &h.Filter, h.Restore(pool, record)
}

func importIn(pool *slab.Pool, header []byte) (*Filter, error) {
	h := new(Hosted)
	return &h.Filter, h.Import(pool, header)
}

// createReleased reads the settings as the first release did, so no ErrorRate means 16 bits.
func createReleased(t testing.TB, pool *slab.Pool, cfg Config) *Hosted {
	t.Helper()
	h := new(Hosted)
	require.NoError(t, h.CreateShort(pool, cfg))
	t.Cleanup(h.Release)
	return h
}

func create(t testing.TB, pool *slab.Pool, cfg Config) *Filter {
	t.Helper()
	f, err := newIn(pool, cfg)
	require.NoError(t, err)
	t.Cleanup(f.release)
	return f
}

// createImported returns the empty filter that RedisBloom would dump.
func createImported(t testing.TB, pool *slab.Pool, h header) *Filter {
	t.Helper()
	h.Tables = 1
	f, err := importIn(pool, encodeHeader(h))
	require.NoError(t, err)
	t.Cleanup(f.release)
	return f
}

func encodeHeader(h header) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, h)
	return data
}

func hashAll(f *Filter, items [][]byte) []Hash {
	hashes := make([]Hash, len(items))
	f.HashAll(hashes, items)
	return hashes
}

func addAll(t testing.TB, f *Filter, items [][]byte) {
	t.Helper()
	_, err := f.AddHashes(hashAll(f, items), make([]bool, len(items)))
	require.NoError(t, err)
}

func addRange(t testing.TB, f *Filter, from, to int) {
	t.Helper()
	inChunks(from, to, func(chunk [][]byte) { addAll(t, f, chunk) })
}

func lookUp(f *Filter, items [][]byte) []bool {
	found := make([]bool, len(items))
	f.ContainsAll(items, found)
	return found
}

// share is the share of items from..to-1 that look present.
func share(f *Filter, from, to int) float64 {
	var hits uint64
	inChunks(from, to, func(chunk [][]byte) {
		for _, found := range lookUp(f, chunk) {
			hits += bit(found)
		}
	})
	return float64(hits) / float64(to-from)
}

func data(f *Filter) (all []byte) {
	for _, s := range f.slabs() {
		all = append(all, s.Bytes...)
	}
	return all
}

// fill copies bytes over the slabs, as far as they go.
func fill(f *Filter, bytes []byte) {
	for _, s := range f.slabs() {
		bytes = bytes[copy(s.Bytes, bytes):]
	}
}

func everything(f *Filter) []byte { return f.AppendState(data(f)) }

func clone(t testing.TB, pool *slab.Pool, f *Filter) *Filter {
	t.Helper()
	restored, err := restoreIn(pool, f.AppendState(nil))
	require.NoError(t, err)
	fill(restored, data(f))
	return restored
}

// scaled makes a measurement lighter under the race detector, and with -short, which is for an emulator.
func scaled(n int) int {
	if raceDetector || testing.Short() {
		return n / 20
	}
	return n
}
