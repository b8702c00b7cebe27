package bloom

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/slab"
)

// The digests in this file come from the first release. A log is replayed through
// the code that they cover, so if one changes, a restart can refuse an add that
// was acknowledged, and the members of a group can drift apart. They must hold on
// every processor and with every version of Go.

// randomRate is spread over the powers of two from 2^-1 down to 2^-halvings.
// One in four is exactly such a power, where rounding is most likely to matter.
func randomRate(random *rand.Rand, halvings int) float64 {
	fraction := random.Uint64() >> 12
	if random.Uint64()%4 == 0 {
		fraction = 0
	}
	return math.Ldexp(float64(1<<52|fraction), -53-int(random.Uint64()%uint64(halvings)))
}

func TestLayerSizesAreFrozen(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	var shapes []byte
	for trial := range 20_000 {
		capacity := 1 + random.Uint64()>>(24+random.Uint64()%40)
		rate := layerRate(randomRate(random, 79), trial%3, trial%50)
		s, err := blockedShape(capacity, rate)
		shapes = fmt.Appendln(shapes, math.Float64bits(rate), s.size, s.rounds, s.probes, err != nil)
	}
	assert.Equal(t, "7bcf686d943b4232", digest(shapes))
}

func TestImportedLayerSizesAreFrozen(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	var states []byte
	for range 5000 {
		f := emptyImported(t, 1, 0.01, 2)
		f.origin().layers[0] = originLayer{errorRate: randomRate(random, 1070), bitsPerItem: 1}
		f.expansion = int(1 + random.Uint64()%50) // and so the new layer's capacity
		require.NoError(t, f.grow(neverDouble))
		f.expansion = 2
		states = f.AppendState(states)
	}
	assert.Equal(t, "7b12de5dff7f3de1", digest(states))
}

func TestGrowthAndRefusalsAreFrozen(t *testing.T) {
	for want, config := range map[string]Config{
		"ca4225ccb4e693ea": {Capacity: 1, ErrorRate: 0.01, Expansion: 1, Salt: 1},
		"1672a67e32f9b4d0": {Capacity: 7, ErrorRate: 1e-6, Expansion: 3, Salt: 2},
		"1253bec87491a0b4": {Capacity: 900, ErrorRate: 0.25, Salt: 3},
	} {
		f := mustHost(t, &slab.Pool{Limit: 8000}, config)
		items := numbered("item:", 2000)
		hashes := make([]Hash, len(items))
		f.HashAll(hashes, items)
		var history []byte
		for i := range hashes {
			var added [1]bool
			_, err := f.AddHashes(hashes[i:i+1], added[:])
			history = fmt.Appendln(history, added[0], err, f.Size())
		}
		assert.Equal(t, want, digest(append(f.AppendState(history), bitsOf(&f.Filter)...)))
	}
}
