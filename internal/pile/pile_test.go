package pile

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPileAgreesWithASlice(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var all Pile[int]
	var want []int
	for _, length := range []int{0, 1, blockLength - 1, blockLength, 0, blockLength + 1, 5 * blockLength} {
		var part Pile[int]
		values := rng.Perm(length)
		for _, value := range values {
			part.Add(value)
		}
		require.True(t, slices.Equal(values, slices.Collect(part.All())))
		all.Join(part)
		all.SortFunc(cmp.Compare)
		want = slices.Sorted(slices.Values(append(want, values...)))
		require.Equal(t, want, slices.Collect(all.All()))
		require.Equal(t, len(want), all.Len())
	}
}
