package persist

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// realLog is a log file on the real disk.
type realLog struct {
	vfs.File
	t       *testing.T
	path    string
	written []byte
}

func newRealLog(t *testing.T) (*Store, *realLog) {
	s := newStore(Options{Dir: t.TempDir()})
	log := &realLog{t: t, path: filepath.Join(s.Dir(), "1.log")}
	var err error
	log.File, err = s.fs.Create(log.path, vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	return s, log
}

// commit checks that the file holds all that was written and then only zeros, and returns its size.
func (l *realLog) commit(size int) int {
	data := bytes.Repeat([]byte{byte(1 + len(l.written)%255)}, size)
	_, err := l.Write(data)
	require.NoError(l.t, err)
	require.NoError(l.t, l.Sync())
	l.written = append(l.written, data...)
	stored, err := os.ReadFile(l.path)
	require.NoError(l.t, err)
	require.True(l.t, bytes.Equal(l.written, bytes.TrimRight(stored, "\x00")))
	return len(stored)
}

func TestOnlySmallCommitsArePadded(t *testing.T) {
	_, log := newRealLog(t)
	require.Equal(t, 100, log.commit(100))
	require.Equal(t, 100+paddingSize, log.commit(paddingSize))
	padded := log.commit(100)
	require.Equal(t, len(log.written)+paddingSize, padded)
	for range paddingSize / mostPaddedCommit {
		require.Equal(t, padded, log.commit(mostPaddedCommit))
	}
	require.Equal(t, padded+1+paddingSize, log.commit(1))
}

func TestPaddingErasesNothing(t *testing.T) {
	s, log := newRealLog(t)
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		s.fs.deferring.Store(random.IntN(4) == 0)
		log.commit(1 + random.IntN(1<<random.IntN(20)))
	}
}

func TestAReusedLogIsPaddedOnlyPastItsEnd(t *testing.T) {
	s := newStore(Options{Dir: t.TempDir()})
	old, path := s.dir.path("1.log"), s.dir.path("2.log")
	require.NoError(t, os.WriteFile(old, make([]byte, 300), 0o600))
	file, err := s.fs.ReuseForWrite(old, path, vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	log := &realLog{File: file, t: t, path: path}
	for _, size := range []int{300, 300, 300, 400 + paddingSize} {
		require.Equal(t, size, log.commit(100))
	}
	require.NoError(t, log.Close())
}
