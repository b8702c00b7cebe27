package filter

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// nearlyFullLog takes only essential entries once it is full.
type nearlyFullLog struct {
	memoryLog
	full bool
}

var errNearlyFull = errors.New("the disk is nearly full")

func (l *nearlyFullLog) Append(entry *Entry, observe func(*Tx)) error {
	if l.full && !entry.Essential() {
		return errNearlyFull
	}
	return l.memoryLog.Append(entry, observe)
}

type offerRecorder struct {
	noListener
	offered [][]byte
}

func (r *offerRecorder) Offered(_ Key, items [][]byte, _ uint64) {
	r.offered = append(r.offered, items...)
}

func TestAnAddThatTheLogRefusesEndsTrust(t *testing.T) {
	log, heard := new(nearlyFullLog), new(offerRecorder)
	ks := New(log, 1<<30, time.Now)
	t.Cleanup(ks.Close)
	log.ks = ks
	ks.Listen(heard)
	added, untouched := Key{Name: "added"}, Key{Name: "untouched"}
	for _, key := range []Key{added, untouched} {
		mustDo(t, ks, &Create{key, smallBloom})
		mustDo(t, ks, &Trust{key})
	}

	log.full = true
	_, err := ks.Do(&Add{Key: added, Settings: smallBloom, Items: numbered(0, 2)})
	require.ErrorIs(t, err, errNearlyFull)
	assert.Equal(t, numbered(0, 2), heard.offered)
	ks.Read(func(v View) {
		assert.False(t, v.At(added).Trusted())
		assert.True(t, v.At(untouched).Trusted())
	})
}

func TestADumpIsNotTrusted(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	from, to := Key{Name: "from"}, Key{Name: "to"}
	mustDo(t, ks, &Create{from, smallBloom})
	mustDo(t, ks, &Trust{from})
	header, chunk := &LoadHeader{Key: to, Kind: Bloom, Dump: 1}, &LoadChunk{Key: to, Kind: Bloom, Dump: 1}
	ks.Read(func(v View) {
		header.Header, chunk.Bytes = v.At(from).DumpHeader(), append(chunk.Bytes, v.At(from).DumpBytes(0)...)
	})

	mustDo(t, ks, header)
	_, err := ks.Do(&Trust{to})
	require.ErrorIs(t, err, ErrLoading)
	mustDo(t, ks, chunk)
	ks.Read(func(v View) {
		assert.Equal(t, Ready, v.At(to).State())
		assert.False(t, v.At(to).Trusted())
	})
}
