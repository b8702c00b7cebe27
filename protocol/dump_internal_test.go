package protocol

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

var sampleFrame = dumpFrame{kind: filter.Cuckoo, id: 7, position: 300, payload: []byte("bits")}

func TestDumpFrameLayout(t *testing.T) {
	data := sampleFrame.encode()
	assert.Equal(t, "weir filter dump\x01\x01\x07\x00\x00\x00\x00\x00\x00\x00\xac\x02\x04bits\xc6\xb1\xaf\xfe", string(data))
	data[len(frameMagic)]++
	_, err := decodeDumpFrame(data)
	assert.ErrorContains(t, err, "format version 2")
}

func TestDumpFrameNoticesDamage(t *testing.T) {
	data := sampleFrame.encode()
	for bit := range 8 * len(data) {
		damaged := bytes.Clone(data)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, err := decodeDumpFrame(damaged)
		assert.Error(t, err, "bit %d", bit)
		_, err = decodeDumpFrame(data[:bit/8])
		assert.Error(t, err, "cut at %d", bit/8)
	}
}

func FuzzDumpFrame(f *testing.F) {
	f.Add(sampleFrame.encode(), uint64(1), uint64(0))
	f.Fuzz(func(t *testing.T, data []byte, id, position uint64) {
		frames := []dumpFrame{{id: id | 1, position: position, payload: append([]byte{}, data...)}}
		if frame, err := decodeDumpFrame(data); err == nil {
			frames = append(frames, frame)
		}
		for _, frame := range frames {
			again, err := decodeDumpFrame(frame.encode())
			require.NoError(t, err)
			require.Equal(t, frame, again)
		}
	})
}

func oneByteChunk(dumpStamp) (int, error) { return 1, nil }

func TestDumpCursorsAreBounded(t *testing.T) {
	now := time.Now()
	native := dumpCursor{dumpPlace{iterator: firstNativeIterator}, dumpStamp{id: 1}, now}
	imported := dumpCursor{dumpPlace{iterator: 1}, dumpStamp{}, now}
	d := dumps{cursors: append(slices.Repeat([]dumpCursor{imported}, maxDumpCursors-1), native)}
	require.NoError(t, d.begin(imported))
	_, err := d.advance(native.dumpPlace, dumpCursor{}, now, oneByteChunk)
	assert.ErrorIs(t, err, errDumpUnknown)
	assert.ErrorIs(t, d.begin(imported), errTooManyDumps)

	_, err = d.advance(imported.dumpPlace, dumpCursor{}, now.Add(maxDumpPause), oneByteChunk)
	assert.NoError(t, err)
	_, err = d.advance(imported.dumpPlace, dumpCursor{}, now.Add(maxDumpPause+1), oneByteChunk)
	assert.ErrorIs(t, err, errDumpUnknown)
	assert.Len(t, d.cursors, 1)
}

func TestExpiredDumpDoesNotTakeALaterOnesCursor(t *testing.T) {
	var d dumps
	place, now := dumpPlace{iterator: 1}, time.Now()
	older, newer := dumpCursor{place, dumpStamp{size: 8}, now.Add(-maxDumpPause - 1)}, dumpCursor{place, dumpStamp{size: 16}, now}
	require.NoError(t, d.begin(older))
	require.NoError(t, d.begin(newer))
	_, err := d.advance(place, older, now, oneByteChunk)
	assert.ErrorIs(t, err, errDumpUnknown)
	_, err = d.advance(place, newer, now, oneByteChunk)
	assert.NoError(t, err)
}
