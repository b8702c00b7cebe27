package testserver

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ReleasedBinary returns the path of the released weir: WEIR_RELEASED, or else
// one built from git's history. Without that history, the test is skipped.
func ReleasedBinary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("WEIR_RELEASED"); path != "" {
		return path
	}
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	require.NoError(t, err)
	var complaint bytes.Buffer
	build := exec.Command("bash", filepath.Join(strings.TrimSpace(string(root)), ".ci", "build-released"))
	build.Stderr = &complaint
	path, err := build.Output()
	const noHistory = 3
	if exit, failed := errors.AsType[*exec.ExitError](err); failed && exit.ExitCode() == noHistory && maySkip() {
		t.Skipf("skipped: this test needs the released weir, and WEIR_RELEASED does not give its path. %s", &complaint)
	}
	require.NoError(t, err, complaint.String())
	return strings.TrimSpace(string(path))
}
