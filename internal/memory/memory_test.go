package memory

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseLimit(t *testing.T) {
	available, err := Available()
	require.NoError(t, err)
	for text, want := range map[string]int64{
		"100": 100, "1k": 1000, "1kb": 1024, "2GB": 2 << 30, "1.5gb": 3 << 29, "512Mi": 512 << 20, "1 GiB": 1 << 30, "0": available,
	} {
		got, err := ParseLimit(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "lots", "-1", "1,5gb", "10zz", "9999999tb"} {
		_, err := ParseLimit(text)
		require.ErrorContains(t, err, "not a size", text)
	}
}

func TestDefaultLimitLeavesRoom(t *testing.T) {
	available, err := Available()
	require.NoError(t, err)
	limit, err := DefaultLimit()
	require.NoError(t, err)
	require.Less(t, limit, available/4*3)
	require.GreaterOrEqual(t, limit, available/4)
}
