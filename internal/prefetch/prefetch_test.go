package prefetch

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLinesNeverFaultsOrWrites(t *testing.T) {
	bytes, offsets := []byte("reed"), []uint64{0, 3, 1 << 40, 1 << 63}
	Lines(bytes, offsets)
	Lines(bytes, nil)
	Lines(nil, offsets)
	require.Equal(t, "reed", string(bytes))
	require.Equal(t, []uint64{0, 3, 1 << 40, 1 << 63}, offsets)
}
