package cuckoo

import (
	"crypto/sha256"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

// The digests in this file come from the first release. A log is replayed through
// the code that they cover, so if one changes, a restart can refuse an add that
// was acknowledged, and the members of a group can drift apart. They must hold on
// every processor and with every version of Go.

func digest(data []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(data)) }

func TestTableSizesAreFrozen(t *testing.T) {
	rng := random(3)
	var shapes []byte
	for trial := range 10_000 {
		cfg, first, err := Config{
			Capacity:   1 + rng.Uint64()>>(24+rng.Uint64()%40),
			ErrorRate:  math.Ldexp(float64(1<<52|rng.Uint64()>>12), -53-int(rng.Uint64()%32)),
			BucketSize: 1 + int(rng.Uint64()%255>>(trial%8)), Expansion: trial % 4,
		}.plan()
		shapes = fmt.Appendln(shapes, first.buckets, first.bits, first.limit, err != nil)
		// The tables need no memory to show how their fingerprints lengthen.
		f := Filter{tables: []table{first}, errorRate: cfg.ErrorRate}
		for err == nil && len(f.tables) < 6 {
			var next table
			next, err = successor(f.newest().shape, max(cfg.Expansion, 1), f.nextBits())
			f.tables = append(f.tables, next)
			shapes = fmt.Appendln(shapes, next.buckets, next.bits, next.limit, err != nil)
		}
	}
	assert.Equal(t, "543cb174bfd81c51", digest(shapes))
}

// history digests every answer and the final bytes of a filter that evicts,
// counts copies, grows, is refused memory, deletes and compacts.
func history(f *Hosted) string {
	rng := random(4)
	var answers []byte
	for step := range 400 {
		batch, changed := make([][]byte, rng.Uint64()%200), make([]bool, 200)
		for i := range batch {
			batch[i] = item(int(rng.Uint64() % (40_000 >> (step % 5 * 2))))
		}
		var done int
		var err error
		switch hashes := hashAll(&f.Filter, batch); {
		case step%100 == 99:
			f.Compact()
		case step%4 == 1:
			f.DeleteHashes(hashes, changed)
		case step%8 == 2:
			done, err = f.AddNewHashes(hashes, changed)
		default:
			done, err = f.AddHashes(hashes, changed)
		}
		answers = fmt.Appendln(answers, done, err, changed, f.Size())
	}
	return digest(append(answers, everything(&f.Filter)...))
}

func TestEvictionGrowthAndRefusalsAreFrozen(t *testing.T) {
	for want, cfg := range map[string]Config{
		"97aec78b43688a05": {Capacity: 3000, Expansion: 2, Salt: 1},
		"14e651b98d1051ca": {Capacity: 100, Expansion: 1, MaxIterations: 3, Salt: 2},
		"3fc74e2ee7e3e705": {Capacity: 3000, ErrorRate: 2e-9, Expansion: 2, Salt: 3},
		"144085b6f31907cc": {Capacity: 9000, ErrorRate: 2e-9, Salt: 4},
		"51b10e8e9fb6d758": {Capacity: 100, ErrorRate: 2e-9, Expansion: 1, MaxIterations: 3, Salt: 5},
		"d3656a07081bb6b6": {Capacity: 500, ErrorRate: 2e-8, Expansion: 2, Salt: 6},
		"14fe3a2f708244db": {Capacity: 500, ErrorRate: 0.01, BucketSize: 2, Expansion: 4, Salt: 7},
		"2f448dcc2dfed9ac": {Capacity: 3000, ErrorRate: MinErrorRate(DefaultBucketSize), Expansion: 2, Salt: 8},
	} {
		assert.Equal(t, want, history(createReleased(t, &slab.Pool{Limit: 80_000}, cfg)))
	}
	var imported Hosted
	dumped := header{Buckets: 1024, Tables: 1, BucketSize: 2, MaxIterations: 20, Expansion: 1}
	require.NoError(t, imported.Import(&slab.Pool{Limit: 20_000}, encodeHeader(dumped)))
	assert.Equal(t, "f85d5901dca51f92", history(&imported))
}
