package lzf

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExpand(t *testing.T) {
	for compressed, want := range map[string]string{
		"":                           "",
		"\x02abc":                    "abc",
		"\x03abcd\x20\x03\x00!":      "abcdabc!",
		"\x02abc\xc0\x02":            "abcabcabcab",
		"\x00z\xe0\xff\x00":          strings.Repeat("z", 265),
		"\x01ab\xe0\xff\x00\x21\x09": "a" + strings.Repeat("b", 265) + "abb",
	} {
		got := make([]byte, len(want))
		require.NoError(t, Expand(got, []byte(compressed), func() {}), want)
		assert.Equal(t, want, string(got))
		assert.ErrorIs(t, Expand(append(got, 0), []byte(compressed), func() {}), ErrMalformed)
		for size := range len(compressed) {
			assert.ErrorIs(t, Expand(got, []byte(compressed[:size]), func() {}), ErrMalformed)
			assert.ErrorIs(t, Expand(got[1:], []byte(compressed), func() {}), ErrMalformed)
		}
	}
	assert.ErrorIs(t, Expand(make([]byte, 4), []byte("\x00a\x20\x01"), func() {}), ErrMalformed, "a copy from before the start")
}

func TestLongOutputComesInSteps(t *testing.T) {
	const copies = 4000
	steps := 0
	require.NoError(t, Expand(make([]byte, 1+264*copies), []byte("\x00z"+strings.Repeat("\xe0\xff\x00", copies)), func() { steps++ }))
	assert.InDelta(t, 264*copies/stepSize, steps, 2)
}

// FuzzExpand compares Expand with a reading of the format byte by byte.
func FuzzExpand(f *testing.F) {
	f.Add([]byte("\x03abcd\x20\x03\x00!\xe0\x10\x02"))
	f.Fuzz(func(t *testing.T, src []byte) {
		var want []byte
		valid := true
		for rest := src; valid && len(rest) > 0; {
			var length, distance int
			length, distance, rest, valid = cutToken(rest)
			valid = valid && distance <= len(want)
			for i := 0; valid && i < length; i++ {
				if distance == 0 {
					want, rest = append(want, rest[0]), rest[1:]
				} else {
					want = append(want, want[len(want)-distance])
				}
			}
		}
		got := make([]byte, len(want))
		require.Equal(t, valid, Expand(got, src, func() {}) == nil)
		require.Equal(t, string(want), string(got))
		require.LessOrEqual(t, len(got), MaxRatio*len(src))
	})
}
