package filter

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIndexAgreesWithMap(t *testing.T) {
	const names = 600
	rng := rand.New(rand.NewPCG(1, 2))
	var x index
	model := map[string]*Filter{}
	for _, addShare := range []float64{0.9, 0.1, 1, 0, 0.5} {
		for range 20 * names {
			name := strconv.Itoa(rng.IntN(names))
			f := model[name]
			require.Same(t, f, x.find(name))
			add := rng.Float64() < addShare
			if add && f == nil {
				model[name] = new(Filter)
				model[name].setKey(Key{Name: name})
				x.add(model[name])
			} else if !add && f != nil {
				delete(model, name)
				x.remove(f)
			}
		}
		require.Len(t, x.chains, len(model))
		require.LessOrEqual(t, cap(x.chains), 4*len(model)+4)
	}
}
