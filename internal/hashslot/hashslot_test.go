package hashslot

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeysHaveTheSlotsThatRedisGives(t *testing.T) {
	assert.Equal(t, 0x31C3, Of("123456789"), "the check value of CRC-16/XMODEM")
	assert.Equal(t, 12182, Of([]byte("foo")))
	assert.Equal(t, 0, Of(""))
	for key, hashed := range map[string]string{"{a}b": "a", "b{a}{c}": "a", "x{{a}}": "{a", "}{a}": "a"} {
		assert.Equal(t, Of(hashed), Of(key), key)
	}
	assert.NotEqual(t, Of("a"), Of("{}{a}"), "an empty tag is none")
}

func TestSetsAreParsedAndPrinted(t *testing.T) {
	s, err := Parse("7, 0-3 4,16383")
	require.NoError(t, err)
	assert.Equal(t, "0-4,7,16383", s.String())
	assert.Equal(t, 7, s.Len())
	for _, bad := range []string{"16384", "-1", "3-2", "1-", "a", "1-2-3", "0-5,5", "+1"} {
		_, err := Parse(bad)
		assert.Error(t, err, bad)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("0-99,512 7")
	f.Add("a{b}c")
	f.Fuzz(func(t *testing.T, text string) {
		require.Equal(t, Of(text), Of("prefix"+Tag(text)+text))
		if s, err := Parse(text); err == nil {
			again, err := Parse(s.String())
			require.NoError(t, err)
			require.Equal(t, s, again)
		}
	})
}
