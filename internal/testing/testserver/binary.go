package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
)

// WeirBinary returns the path of the weir command, built once for a package's
// tests, and with the race detector if they are. WEIR_BINARY gives another, such as an emulator's wrapper.
func WeirBinary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("WEIR_BINARY"); path != "" {
		return path
	}
	path, err := buildWeir()
	require.NoError(t, err)
	return path
}

var buildWeir = sync.OnceValues(func() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	var flags []string
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = []string{"-race"}
	}
	path := filepath.Join(filepath.Dir(self), "weir") // go test removes this directory
	if err := launch.Build(launch.WeirPackage, path, flags...); err != nil {
		return "", err
	}
	return path, dependOnWeirSources()
})

// dependOnWeirSources lists the command's source directories. go test notes
// what a test reads, and so does not reuse a cached result once they change.
func dependOnWeirSources() error {
	dirs, err := exec.Command("go", "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.Dir}}{{end}}", launch.WeirPackage).Output()
	if err != nil {
		return err
	}
	for dir := range strings.Lines(string(dirs)) {
		if _, err := os.ReadDir(strings.TrimSuffix(dir, "\n")); err != nil {
			return err
		}
	}
	return nil
}
