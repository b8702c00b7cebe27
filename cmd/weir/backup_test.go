package main

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

// storageCommandSays runs the binary, and checks its exit status and part of its output.
func storageCommandSays(t *testing.T, status int, want string, args ...string) {
	t.Helper()
	command := exec.Command(testserver.WeirBinary(t), args...)
	output, _ := command.CombinedOutput()
	assert.Equal(t, status, command.ProcessState.ExitCode(), "%s", output)
	assert.Regexp(t, want, string(output))
}

func TestBackupRestoreAndCheck(t *testing.T) {
	server, root := testserver.Weir(t), t.TempDir()
	file, dir := filepath.Join(root, "filters.weir"), filepath.Join(root, "restored")
	c := transcript.Dial(t, server.Addr)
	c.Do("BF.RESERVE", "large", "0.01", "3000000")
	c.Do("BF.MADD", "large", "a", "b")
	c.Do("COPY", "large", "several chunks")
	c.Do("SAVE")
	c.Do("SELECT", "3")
	c.Do("CF.ADD", "logged\x1b", "c")
	for range 2 { // the second replaces the first
		storageCommandSays(t, 0, "backed up .* MiB", "backup", file, "--url", server.URL)
	}
	storageCommandSays(t, 1, "is in use by another weir", "check", "--dir", server.Dir)
	storageCommandSays(t, 1, "is in use by another weir", "serve", "--port", "0", "--dir", server.Dir)
	storageCommandSays(t, 1, "is not empty", "restore", file, "--dir", server.Dir)
	storageCommandSays(t, 0, "restored", "restore", file, "--dir", dir)
	storageCommandSays(t, 0, `(?s)0 +"large" +bloom +ready +2 .*3 +"logged\\x1b" +cuckoo +ready +1 .*no damage found; filters: 3`, "check", "--dir", dir)

	restored := testserver.Weir(t, "--dir", dir)
	assert.Equal(t, c.Do("CF.EXISTS", "logged\x1b", "c"), transcript.Dial(t, restored.Addr).Do("BF.EXISTS", "large", "a"))
	require.NoError(t, restored.Signal(syscall.SIGTERM))
	require.NoError(t, restored.Wait())
	for _, path := range []string{file, dir, server.Dir} {
		assert.NoError(t, filepath.Walk(path, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				assert.Zero(t, info.Mode().Perm()&0o077, "%s is not private", path)
			}
			return nil // a running server deletes files
		}))
	}

	require.NoError(t, os.RemoveAll(filepath.Join(dir, "pebble")))
	storageCommandSays(t, 1, "damaged: pebble/MANIFEST-.* is missing", "check", "--dir", dir)
	storageCommandSays(t, 1, "damaged: pebble/MANIFEST-.* is missing", "serve", "--port", "0", "--dir", dir)
	require.NoError(t, os.Truncate(file, 2<<20))
	storageCommandSays(t, 1, "damaged: it is cut short", "restore", file, "--dir", filepath.Join(root, "other"))
}

func TestBackupReplacesNoOtherFile(t *testing.T) {
	root := t.TempDir()
	notes, link := filepath.Join(root, "notes"), filepath.Join(root, "link")
	require.NoError(t, os.WriteFile(notes, []byte("some notes"), 0o600))
	require.NoError(t, os.Symlink(notes, link))
	url := "redis://" + nodetest.Start(t).Addr()
	storageCommandSays(t, 1, "will not replace .*: not a weir backup", "backup", notes, "--url", url)
	storageCommandSays(t, 1, "will not replace .*: not a regular file", "backup", link, "--url", url)
	storageCommandSays(t, 1, "will not replace .*: not a regular file", "backup", root, "--url", url)
	storageCommandSays(t, 1, "backup takes one FILE", "backup", "--url", url)
}

func TestFailedBackupKeepsTheEarlierOne(t *testing.T) {
	backup, err := os.ReadFile("../../persist/testdata/format1/backup.weir")
	require.NoError(t, err)
	root := t.TempDir()
	path := filepath.Join(root, "filters.weir")
	_, err = saveBackup(path, bytes.NewReader(backup))
	require.NoError(t, err)
	for _, end := range []error{io.EOF, io.ErrClosedPipe} {
		_, err = saveBackup(path, io.MultiReader(bytes.NewReader(backup[:1000]), iotest.ErrReader(end)))
		assert.Error(t, err)
	}
	kept, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, backup, kept)
	entries, err := os.ReadDir(root)
	require.NoError(t, err)
	assert.Len(t, entries, 1)
}

func TestBackupNeedsTheFullPassword(t *testing.T) {
	config := nodetest.Config(t)
	config.Password, config.ReadPassword = "full", "reading"
	server, file := nodetest.StartWith(t, config), filepath.Join(t.TempDir(), "filters.weir")
	storageCommandSays(t, 1, "did not start a backup: NOPERM", "backup", file, "--url", "redis://:reading@"+server.Addr())
	assert.NoFileExists(t, file)

	// The server could not stop cleanly if this backup stayed open.
	c := transcript.Dial(t, server.Addr())
	c.Do("AUTH", "full")
	assert.Contains(t, c.Do("WEIR.BACKUP", "NEXT"), "no backup under way")
	assert.Contains(t, c.Do("WEIR.BACKUP", "START"), "OK")
	server.Stop()
}
