package sharing

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAHeaderIsOneCacheLine(t *testing.T) { require.Equal(t, 64, HeadersSize/MaxKeys) }

func FuzzDecode(f *testing.F) {
	seed := Description{Asked: 5, Header: 7, Generation: 1, Form: Bloom, Folds: true, State: []byte("state"), Offsets: []int{0, 4096}}
	f.Add(seed.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := Decode(data)
		if err != nil {
			return
		}
		require.Less(t, d.Header, MaxKeys)
		again, err := Decode(d.Encode())
		require.NoError(t, err)
		require.Equal(t, d.Encode(), again.Encode())
	})
}
