package disk

import (
	"bytes"
	"log/slog"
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

func newLogFS(dir string, deferring *bool) *LogFS {
	budget := NewBudget(vfs.Default, dir, filepath.Join(dir, "ballast"), slog.New(slog.DiscardHandler))
	return NewLogFS(vfs.Default, budget, func() bool { return *deferring })
}

func newRealLog(t *testing.T, deferring *bool) *realLog {
	dir := t.TempDir()
	log := &realLog{t: t, path: filepath.Join(dir, "1.log")}
	var err error
	log.File, err = newLogFS(dir, deferring).Create(log.path, vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	return log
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
	log := newRealLog(t, new(false))
	require.Equal(t, 100, log.commit(100))
	require.Equal(t, 100+paddingSize, log.commit(paddingSize))
	padded := log.commit(100)
	require.Equal(t, len(log.written)+paddingSize, padded)
	for range paddingSize / maxPaddedCommit {
		require.Equal(t, padded, log.commit(maxPaddedCommit))
	}
	require.Equal(t, padded+1+paddingSize, log.commit(1))
}

func TestPaddingErasesNothing(t *testing.T) {
	var deferring bool
	log := newRealLog(t, &deferring)
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		deferring = random.IntN(4) == 0
		log.commit(1 + random.IntN(1<<random.IntN(20)))
	}
}

func TestAReusedLogIsPaddedOnlyPastItsEnd(t *testing.T) {
	dir := t.TempDir()
	old, path := filepath.Join(dir, "1.log"), filepath.Join(dir, "2.log")
	require.NoError(t, os.WriteFile(old, make([]byte, 300), 0o600))
	file, err := newLogFS(dir, new(false)).ReuseForWrite(old, path, vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	log := &realLog{File: file, t: t, path: path}
	for _, size := range []int{300, 300, 300, 400 + paddingSize} {
		require.Equal(t, size, log.commit(100))
	}
	require.NoError(t, log.Close())
}
