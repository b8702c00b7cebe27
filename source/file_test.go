package source_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/source"
)

func fileOf(t *testing.T, name string, content []byte) source.Spec {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return source.Spec{From: path}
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
		sourcetest.AssertItems(t, sourcetest.Piped(string(archive), ""), "one", "two")
		joined := bytes.Repeat(archive, 2)
		sourcetest.AssertItems(t, fileOf(t, name, joined), "one", "two", "one", "two")
		for size := range joined {
			if size != len(archive) {
				_, _, err := sourcetest.ReadAll(t, fileOf(t, name, joined[:size]))
				assert.ErrorContains(t, err, "truncated", "%s cut to %d of %d", name, size, len(joined))
			}
		}
		joined[len(joined)-1]++
		_, _, err := sourcetest.ReadAll(t, fileOf(t, name, joined))
		assert.Error(t, err, "a bad checksum in %s", name)
	}
}

func TestZstdThatStartsWithASkippableFrame(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	frame := encoder.EncodeAll([]byte("one\n"), nil)
	// pzstd puts each frame's size before it, in a frame that decoders skip.
	archive := append(binary.LittleEndian.AppendUint32([]byte("\x50\x2a\x4d\x18\x04\x00\x00\x00"), uint32(len(frame))), frame...)
	sourcetest.AssertItems(t, sourcetest.Piped(string(archive)+string(archive), ""), "one", "one")
	sourcetest.AssertRefused(t, sourcetest.Piped(string(archive[:len(archive)-1]), ""), "truncated")
}

func TestFileRefusals(t *testing.T) {
	sourcetest.AssertRefused(t, source.Spec{From: filepath.Join(t.TempDir(), "gone")}, "gone: no such file")
	sourcetest.AssertRefused(t, source.Spec{From: t.TempDir()}, "is a directory")
	sourcetest.AssertRefused(t, fileOf(t, "ragged.csv", []byte("id,n\n1\n2\n3\n4,x\n5\n")), `columns "id", "n"`)
}

func TestFileProgress(t *testing.T) {
	var last source.Progress
	s := sourcetest.New(t, fileOf(t, "ids", []byte("a\nb\n")))
	_, err := s.Read(t.Context(), func([][]byte) error { return nil }, func(p source.Progress) { last = p })
	require.NoError(t, err)
	assert.Equal(t, source.Progress{Phase: source.PhaseReading, Items: 2, Bytes: 4, TotalBytes: 4}, last)
}

func TestFileThatChanges(t *testing.T) {
	spec := fileOf(t, "ids", []byte(strings.Repeat("key\n", 1<<19)))
	sourcetest.AssertStops(t, spec)
	_, err := sourcetest.New(t, spec).Read(t.Context(), func([][]byte) error { return os.Truncate(spec.From, 4) }, nil)
	assert.ErrorContains(t, err, "changed while it was being read")
}
