package dump

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

var sampleFrame = Frame{Kind: filter.Cuckoo, ID: 7, Position: 300, Payload: []byte("bits")}

func TestFrameLayout(t *testing.T) {
	data := sampleFrame.Encode()
	assert.Equal(t, "weir filter dump\x01\x01\x07\x00\x00\x00\x00\x00\x00\x00\xac\x02\x04bits\xc6\xb1\xaf\xfe", string(data))
	data[len(frameMagic)]++
	_, err := DecodeFrame(data)
	assert.ErrorContains(t, err, "format version 2")
}

func TestFrameNoticesDamage(t *testing.T) {
	data := sampleFrame.Encode()
	for bit := range 8 * len(data) {
		damaged := bytes.Clone(data)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, err := DecodeFrame(damaged)
		assert.Error(t, err, "bit %d", bit)
		_, err = DecodeFrame(data[:bit/8])
		assert.Error(t, err, "cut at %d", bit/8)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(sampleFrame.Encode(), uint64(1), uint64(0))
	f.Fuzz(func(t *testing.T, data []byte, id, position uint64) {
		frames := []Frame{{ID: id | 1, Position: position, Payload: append([]byte{}, data...)}}
		if part, err := DecodeFrame(data); err == nil {
			frames = append(frames, part)
		}
		for _, part := range frames {
			again, err := DecodeFrame(part.Encode())
			require.NoError(t, err)
			require.Equal(t, part, again)
		}
	})
}

func oneByteChunk(stamp) (int, error) { return 1, nil }

func TestCursorsAreBounded(t *testing.T) {
	now := time.Now()
	native := Cursor{place: place{iterator: FirstNativeIterator}, stamp: stamp{id: 1}, paused: now}
	imported := Cursor{place: place{iterator: 1}, paused: now}
	cs := Cursors{recent: append(slices.Repeat([]Cursor{imported}, maxCursors-1), native)}
	require.NoError(t, cs.begin(imported))
	_, err := cs.advance(native.place, Cursor{}, now, oneByteChunk)
	assert.ErrorIs(t, err, errUnknown)
	assert.ErrorIs(t, cs.begin(imported), errTooMany)

	moved, err := cs.advance(imported.place, Cursor{}, now.Add(maxPause), oneByteChunk)
	assert.NoError(t, err)
	_, err = cs.advance(moved.place, Cursor{}, now.Add(2*maxPause+1), oneByteChunk)
	assert.ErrorIs(t, err, errUnknown)
	assert.Empty(t, cs.recent)
	assert.Len(t, cs.abandoned, maxCursors)
}

func TestStoppedDumpDoesNotTakeALaterOnesCursor(t *testing.T) {
	at, now := place{iterator: 1}, time.Now()
	for _, stoppedBy := range []string{"a pause", "an error whose reply was lost"} {
		t.Run(stoppedBy, func(t *testing.T) {
			var cs Cursors
			older := Cursor{place: at, stamp: stamp{size: 8}, paused: now.Add(-maxPause - 1)}
			newer := Cursor{place: at, stamp: stamp{size: 16}, paused: now}
			require.NoError(t, cs.begin(older))
			changed := func(s stamp) (int, error) {
				if s != newer.stamp {
					return 0, ErrChanged
				}
				return 1, nil
			}
			if stoppedBy != "a pause" {
				cs.recent[0].paused = now
				_, err := cs.advance(at, older, now, changed)
				require.ErrorIs(t, err, ErrChanged)
			}
			require.NoError(t, cs.begin(newer))

			_, err := cs.advance(at, older, now, changed)
			assert.Error(t, err, "on the older dump's connection")
			_, err = cs.advance(at, Cursor{}, now, changed)
			assert.ErrorIs(t, err, errAmbiguous, "on a connection that could be either dump's")
			_, err = cs.advance(at, newer, now, changed)
			assert.NoError(t, err)
		})
	}
}
