package bloom

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

func sprint(value any) string { return fmt.Sprint(value) }

func numbered(prefix string, count int) [][]byte {
	items := make([][]byte, count)
	for i := range items {
		items[i] = []byte(prefix + strconv.Itoa(i))
	}
	return items
}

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

func buildIn(pool *slab.Pool, config Config, origin *origin, only shape) (*Filter, error) {
	f := new(Filter)
	return f, f.build(pool, config, origin, only)
}

func mustHost(t testing.TB, pool *slab.Pool, config Config) *Hosted {
	h := new(Hosted)
	require.NoError(t, h.Create(pool, config))
	return h
}

func mustNew(t testing.TB, config Config) *Filter {
	f, err := New(config)
	require.NoError(t, err)
	return f
}

func addAll(t testing.TB, f *Filter, items [][]byte) {
	done, err := f.AddAll(items, make([]bool, len(items)))
	require.NoError(t, err)
	require.Equal(t, len(items), done)
}

// lookUp answers in a batch, and checks that single lookups agree.
func lookUp(t testing.TB, f *Filter, items [][]byte) []bool {
	found, singly := make([]bool, len(items)), make([]bool, len(items))
	for i, item := range items {
		singly[i] = f.Contains(item)
		found[i] = !singly[i]
	}
	f.ContainsAll(items, found)
	require.Equal(t, singly, found)
	return found
}

func bitsOf(f *Filter) (data []byte) {
	for _, s := range f.slabs() {
		data = append(data, s.Bytes...)
	}
	return data
}

func fill(t testing.TB, f *Filter, data []byte) {
	require.EqualValues(t, len(data), f.Size())
	for _, s := range f.slabs() {
		data = data[copy(s.Bytes, data):]
	}
}

// reloaded is f after a restart.
func reloaded(t testing.TB, f *Filter) *Filter {
	restored, err := restoreIn(nil, f.AppendState(nil))
	require.NoError(t, err)
	fill(t, restored, bitsOf(f))
	return restored
}

// exercise uses and releases a filter of any shape that a decoder let through.
func exercise(t *testing.T, f *Filter) {
	items := numbered("item:", 20)
	done, _ := f.AddAll(items, make([]bool, len(items)))
	require.NotContains(t, lookUp(t, reloaded(t, f), items[:done]), false)
	require.InDelta(t, 0.5, f.EstimatedErrorRate(), 0.5)
	f.release()
}
