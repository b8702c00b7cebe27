package codec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// growing is a type as three builds know it. Build 0 knows no section.
type growing struct {
	build  int
	salt   uint64
	window int64
	folded bool
}

func (g *growing) code(c *Codec) {
	c.Word(&g.salt)
	if g.build >= 1 && c.Section("window", g.window != 0) {
		Int(c, &g.window)
	}
	if g.build >= 2 && c.Section("fold", g.folded) {
		g.folded = true
	}
}

// pair has a growing in its middle, and another at its end.
type pair struct {
	first, last growing
	name        string
}

func pairOf(build int) *pair { return &pair{first: growing{build: build}, last: growing{build: build}} }

func (p *pair) code(c *Codec) {
	p.first.code(c)
	c.String(&p.name)
	p.last.code(c)
}

func TestUnusedSectionsTakeNoBytes(t *testing.T) {
	old := Append(nil, pairOf(0).code)
	require.Equal(t, old, Append(nil, pairOf(2).code))
	require.NoError(t, Decode(old, pairOf(2).code))
}

func TestSectionBytesArePinned(t *testing.T) {
	g := growing{build: 2, salt: 1, window: 5, folded: true}
	const marker = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x7f"
	require.Equal(t, "\x01\x00\x00\x00\x00\x00\x00\x00"+marker+"\x06window\x05"+marker+"\x04fold", string(Append(nil, g.code)))
}

func TestASectionIsReadOrRefusedByName(t *testing.T) {
	used := growing{build: 2, window: 7, folded: true}
	for _, p := range []pair{{first: used, last: growing{build: 2}}, {first: growing{build: 2}, last: used}} {
		data, got := Append(nil, p.code), pairOf(2)
		require.NoError(t, Decode(data, got.code))
		require.Equal(t, p, *got)
		require.EqualError(t, Decode(data, pairOf(0).code), `section "window" needs a newer weir`)
		require.EqualError(t, Decode(data, pairOf(1).code), `section "fold" needs a newer weir`)
		require.ErrorIs(t, Decode(data, pairOf(1).code), ErrNewer)
	}
}

func TestATornSectionIsMalformed(t *testing.T) {
	data := Append(nil, (&growing{build: 1, window: 7}).code)
	for size := 9; size < len(data); size++ {
		require.ErrorIs(t, Decode(data[:size], (&growing{build: 1}).code), ErrMalformed)
	}
}

func TestASectionMayNotComeBeforeAWord(t *testing.T) {
	require.Panics(t, func() {
		Append(nil, func(c *Codec) {
			c.Section("early", false)
			c.Word(new(uint64))
		})
	})
}

// FuzzSections checks that an older build never reads a record as something else than a newer one does.
func FuzzSections(f *testing.F) {
	f.Add(Append(nil, pairOf(2).code))
	f.Add(Append(nil, (&pair{first: growing{2, 1, 2, true}, last: growing{2, 3, 4, false}}).code))
	f.Fuzz(func(t *testing.T, data []byte) {
		older, newer := pairOf(1), pairOf(2)
		olderErr, newerErr := Decode(data, older.code), Decode(data, newer.code)
		switch {
		case olderErr == nil:
			require.NoError(t, newerErr)
			require.Equal(t, Append(nil, older.code), Append(nil, newer.code))
		case newerErr == nil:
			require.ErrorIs(t, olderErr, ErrNewer)
		}
	})
}
