package release

import (
	"archive/zip"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

var (
	recorder   = flag.String("record", "", "`path` of a released weir, to write test data with")
	recordedAs = flag.String("as", "", "`name` of that release's directory under testdata")
)

func TestMain(m *testing.M) {
	logging.Disable() // Killed servers refuse connections.
	m.Run()
}

// files are one test's data from one release: an archive, and a description of the filters in it.
// The value is their path without its extension.
type files string

// forEachRelease runs check on every release's files of that name. With -record, it first has record make them.
func forEachRelease(t *testing.T, name string, record func(*testing.T, files), check func(*testing.T, files)) {
	if *recorder != "" {
		require.NotEmpty(t, *recordedAs, "-record needs -as")
		f := files(filepath.Join("testdata", *recordedAs, name))
		require.NoFileExists(t, f.archivePath(), "a release's files are never rewritten")
		require.NoError(t, os.MkdirAll(filepath.Dir(string(f)), 0o755))
		record(t, f)
	}
	releases, err := os.ReadDir("testdata")
	require.NoError(t, err)
	require.NotEmpty(t, releases)
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) { check(t, files(filepath.Join("testdata", release.Name(), name))) })
	}
}

func (f files) archivePath() string { return string(f) + ".zip" }

func (f files) pack(t *testing.T, dir string) {
	file, err := os.Create(f.archivePath())
	require.NoError(t, err)
	archive := zip.NewWriter(file)
	require.NoError(t, archive.AddFS(os.DirFS(dir)))
	require.NoError(t, archive.Close())
	require.NoError(t, file.Close())
}

// unpack returns a temporary directory with the archive's contents.
func (f files) unpack(t *testing.T) string {
	archive, err := zip.OpenReader(f.archivePath())
	require.NoError(t, err)
	defer archive.Close()
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, archive))
	return dir
}

func (f files) saveDescription(t *testing.T, description string) {
	require.NoError(t, os.WriteFile(string(f)+".txt", []byte(description), 0o644))
}

func (f files) description(t *testing.T) string {
	description, err := os.ReadFile(string(f) + ".txt")
	require.NoError(t, err)
	return string(description)
}

// recordKilled kills a lone server, and keeps its directory with what the released binary finds there.
func (f files) recordKilled(t *testing.T, n node) {
	n.Kill()
	f.pack(t, n.Dir)
	f.saveDescription(t, startRecorder(t, "--dir", f.unpack(t)).describe())
}

// open starts today's weir on a lone server's directory, and checks every filter in it.
func (f files) open(t *testing.T) node {
	n := connect(t, testserver.Weir(t, "--dir", f.unpack(t)))
	require.Equal(t, f.description(t), n.describe())
	return n
}
