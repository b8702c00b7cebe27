package source

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fileOf(t *testing.T, name string, content []byte) Spec {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return Spec{From: path}
}

func TestArchives(t *testing.T) {
	text := []byte("one\ntwo\n")
	var gzipped bytes.Buffer
	w := gzip.NewWriter(&gzipped)
	_, err := w.Write(text)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)

	for name, archive := range map[string][]byte{"ids.GZ": gzipped.Bytes(), "ids.zst": encoder.EncodeAll(text, nil)} {
		assertItems(t, piped(string(archive), ""), "one", "two")
		joined := bytes.Repeat(archive, 2)
		assertItems(t, fileOf(t, name, joined), "one", "two", "one", "two")
		for size := range joined {
			if size != len(archive) {
				_, _, err := readAll(t, fileOf(t, name, joined[:size]))
				assert.ErrorContains(t, err, "truncated", "%s cut to %d of %d", name, size, len(joined))
			}
		}
		joined[len(joined)-1]++
		_, _, err := readAll(t, fileOf(t, name, joined))
		assert.Error(t, err, "a bad checksum in %s", name)
	}
}

func TestFileRefusals(t *testing.T) {
	assertRefused(t, Spec{From: filepath.Join(t.TempDir(), "gone")}, "gone: no such file")
	assertRefused(t, Spec{From: t.TempDir()}, "is a directory")
	assertRefused(t, fileOf(t, "ragged.csv", []byte("id,n\n1\n2\n3\n4,x\n5\n")), `columns "id", "n"`)
}

func TestFileProgress(t *testing.T) {
	var last Progress
	s := newSource(t, fileOf(t, "ids", []byte("a\nb\n")))
	_, err := s.Read(t.Context(), func([][]byte) error { return nil }, func(p Progress) { last = p })
	require.NoError(t, err)
	assert.Equal(t, Progress{Phase: PhaseReading, Items: 2, Bytes: 4, TotalBytes: 4}, last)
}

func TestFileThatChanges(t *testing.T) {
	spec := fileOf(t, "ids", []byte(strings.Repeat("key\n", 2*chunkSize)))
	assertStops(t, spec)
	_, err := newSource(t, spec).Read(t.Context(), func([][]byte) error { return os.Truncate(spec.From, 4) }, nil)
	assert.ErrorContains(t, err, "changed while it was being read")
}
