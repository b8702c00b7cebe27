package rdb

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var testType = Type{"test_Ty-9", 1023}

func TestChecksumIsRedis(t *testing.T) {
	assert.Equal(t, uint64(0xe9c6d914c4b8d9ca), updateChecksum(updateChecksum(0, []byte("1234")), []byte("56789")))
}

func TestFieldsComeBack(t *testing.T) {
	for _, n := range []uint64{0, 1<<6 - 1, 1 << 6, 1<<14 - 1, 1 << 14, 1<<32 - 1, 1 << 32, math.MaxUint64} {
		type record struct {
			n     uint64
			text  String
			float float64
		}
		fields := func(r *record, c *Codec) {
			Uint(c, &r.n)
			c.String(&r.text)
			c.Float(&r.float)
		}
		want, got := record{n, Plain(make([]byte, n%(3*stepSize))), float64(n) / 3}, record{}
		encoded := Encode(testType, func(c *Codec) { fields(&want, c) })
		payload := encoded.Append(nil, func() {})
		require.Len(t, payload, encoded.Size())
		require.NoError(t, Decode(payload, func(found Type, c *Codec) {
			assert.Equal(t, testType, found)
			fields(&got, c)
		}))
		assert.Equal(t, want, got)

		err := Decode(payload, func(_ Type, c *Codec) {
			Uint(c, new(uint16))
			c.String(new(String))
			c.Float(new(float64))
		})
		assert.Equal(t, n > math.MaxUint16, err != nil, "%d in 16 bits", n)
		assert.ErrorIs(t, Decode(payload, func(Type, *Codec) {}), ErrMalformed, "fields that are left over")
	}
}

func TestNoLengthIsBelieved(t *testing.T) {
	const huge = "\x81\xff\xff\xff\xff\xff\xff\xff\xff"
	for _, field := range []string{huge + "abc", "\xc3" + huge + "\x03abc", "\xc3\x03" + huge + "abc", "\xc3\x03\x80\x00\x10\x00\x00abc"} {
		c := Codec{buf: append([]byte{opString}, field...), decoding: true}
		calls := 0
		c.Repeat(math.MaxUint64, func(int) {
			calls++
			c.String(new(String))
		})
		assert.ErrorIs(t, c.err, ErrMalformed)
		assert.Equal(t, 1, calls)
	}
}
