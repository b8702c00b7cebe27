package launch

import (
	"fmt"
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

// WeirPackage is the import path of the weir command.
const WeirPackage = "github.com/weir/weir/cmd/weir"

// Build compiles a command to path. The working directory must be within the command's module.
func Build(importPath, path string, flags ...string) error {
	args := slices.Concat([]string{"build", "-buildvcs=false", "-o", path}, flags, []string{importPath})
	if output, err := exec.Command("go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w:\n%s", importPath, err, output)
	}
	return nil
}
