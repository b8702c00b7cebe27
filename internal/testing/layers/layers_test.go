// Package layers tests that imports between weir's packages run in one direction.
package layers

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/weir/weir/"

// layers lists directories from the top down. A package belongs to the nearest
// one that contains it, and imports only from that directory and from lower layers.
var layers = [][]string{
	{"bench", "examples", "packaging", "release", "stress"},
	{"internal/testing"},
	{"cmd"},
	{"server", "migrate", "export"},
	{"protocol"},
	{"protocol/command"},
	{"protocol/tracking", "protocol/script"},
	{"protocol/resp"},
	{"group", "cluster"},
	{"persist"},
	{"filter"},
	{"source"},
	{"local"},
	{"bloom", "cuckoo", "guard"},
	{"internal"},
}

func place(t *testing.T, pkg string) (dir string, layer int) {
	for dir = pkg; dir != "."; dir = path.Dir(dir) {
		if layer := slices.IndexFunc(layers, func(dirs []string) bool { return slices.Contains(dirs, dir) }); layer >= 0 {
			return dir, layer
		}
	}
	require.Failf(t, "a package has no layer", "add %s to the list", pkg)
	return "", 0
}

func TestImportsRunDownward(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	require.NoError(t, err)
	for line := range strings.Lines(string(listing)) {
		packages := strings.Fields(line)
		importer := strings.TrimPrefix(packages[0], module)
		// go test notes what a test reads, and so does not reuse a cached result once a package changes.
		_, err := os.ReadDir(path.Join("../../..", importer))
		require.NoError(t, err)
		dir, layer := place(t, importer)
		for _, full := range packages[1:] {
			if imported, ours := strings.CutPrefix(full, module); ours {
				importedDir, importedLayer := place(t, imported)
				assert.True(t, importedDir == dir || importedLayer > layer, "%s must not import %s", importer, imported)
			}
		}
	}
}
