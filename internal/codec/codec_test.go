package codec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

type sample struct {
	small  uint8
	signed int64
	rate   float64
	name   string
	items  [][]byte
	next   *sample
}

func (s *sample) code(c *Codec) {
	Int(c, &s.small)
	Int(c, &s.signed)
	c.Float(&s.rate)
	c.String(&s.name)
	c.Items(&s.items)
	Optional(c, &s.next, (*sample).code)
}

var example = sample{200, -1, 0.5, "ab", [][]byte{{1}, {}}, &sample{items: [][]byte{}}}

func TestRoundTrip(t *testing.T) {
	var got sample
	require.NoError(t, Decode(Append(nil, example.code), got.code))
	require.Equal(t, example, got)
}

func TestRefusals(t *testing.T) {
	whole := Append(nil, example.code)
	for size := range whole {
		require.ErrorIs(t, Decode(whole[:size], new(sample).code), ErrMalformed)
	}
	require.ErrorIs(t, Decode(append(whole, 0), new(sample).code), ErrMalformed)
	huge := []byte{0xff, 0xff, 0xff, 0xff, 0xff, 0x7f}
	require.ErrorIs(t, Decode(huge, func(c *Codec) { Int(c, new(uint8)) }), ErrMalformed)
	require.ErrorIs(t, Decode(huge, func(c *Codec) { List(c, new([][]byte), c.Bytes) }), ErrMalformed)
}

func FuzzDecode(f *testing.F) {
	f.Add(Append(nil, example.code))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second sample
		if Decode(data, first.code) == nil {
			encoded := Append(nil, first.code)
			require.NoError(t, Decode(encoded, second.code))
			require.Equal(t, encoded, Append(nil, second.code))
		}
	})
}
