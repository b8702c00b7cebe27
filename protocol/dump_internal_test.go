package protocol

import (
	"bytes"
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

func TestDumpCursorsAreBounded(t *testing.T) {
	var d dumps
	now := time.Now()
	for i := range maxDumpCursors + 1 {
		d.pause(dumpCursor{dumpPlace: dumpPlace{iterator: int64(i)}, paused: now})
	}
	_, err := d.resume(dumpPlace{iterator: 0}, dumpCursor{}, now)
	assert.ErrorIs(t, err, errDumpUnknown)
	_, err = d.resume(dumpPlace{iterator: 1}, dumpCursor{}, now.Add(maxDumpPause))
	assert.NoError(t, err)
	_, err = d.resume(dumpPlace{iterator: 2}, dumpCursor{}, now.Add(maxDumpPause+1))
	assert.ErrorIs(t, err, errDumpUnknown)
	assert.Empty(t, d.cursors)
}
