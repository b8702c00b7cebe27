package pile

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPileKeepsItsValuesInOrderInSmallBlocks(t *testing.T) {
	var all Pile[int]
	var want []int
	for _, length := range []int{0, 1, blockLength - 1, blockLength, 0, blockLength + 1, 5 * blockLength} {
		var part Pile[int]
		for range length {
			part.Add(len(want))
			want = append(want, len(want))
		}
		all.Join(part)
		all.Add(len(want))
		want = append(want, len(want))
		require.Equal(t, want, all.Slice())
	}
	for _, block := range all.blocks {
		require.LessOrEqual(t, len(block), blockLength)
	}
}
