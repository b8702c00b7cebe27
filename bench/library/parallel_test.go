package library

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/nodetest"
)

// BenchmarkParallelLookups does what the server does for each read of a connection: it takes the
// read lock, finds the filter, looks up, and counts. With twice the cores, ns/item should halve.
func BenchmarkParallelLookups(b *testing.B) {
	const items = 1e6
	keyspace, name := nodetest.Start(b).Keyspace, []byte("shared")
	settings := filter.Settings{Kind: filter.Bloom, Capacity: items, ErrorRate: 0.01}
	fill(b, func(work *batch) error {
		_, err := keyspace.Do(&filter.Add{Key: filter.Key{Name: string(name)}, Settings: settings, Items: work.items})
		return err
	}, items)
	keyspace.Read(func(v filter.View) { require.InEpsilon(b, items, v.Get(0, name).Count(), 0.01) })

	for _, size := range []int{1, 64, 800} {
		b.Run(fmt.Sprint(size, "-a-read"), func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				work := newBatch(size)
				work.random = rand.Uint64()
				lookUp := func(v filter.View) {
					f := v.Get(0, name)
					if err := f.Lookup(work.items, work.answers); err != nil {
						b.Error(err)
					}
					f.CountLookups(size, size-work.countPresent())
				}
				for pb.Next() {
					work.atRandom(2 * items)
					keyspace.Read(lookUp)
				}
			})
			reportPerItem(b, uint64(size))
		})
	}
}
