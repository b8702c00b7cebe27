package launch

import (
	"os/exec"
	"path/filepath"
	"slices"
)

// Find returns the path of an installed program, or an error that wraps exec.ErrNotFound.
// After PATH, it looks where Debian keeps servers.
func Find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil {
		return path, nil
	}
	for _, dir := range []string{"/usr/sbin", "/usr/lib/postgresql/*/bin"} {
		if paths, _ := filepath.Glob(filepath.Join(dir, name)); len(paths) > 0 {
			return slices.Max(paths), nil
		}
	}
	return "", err
}
