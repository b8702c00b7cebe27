package script

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each line of frozen.txt has a script's steps, a digest of its reply and calls, and its source.
// Logs hold scripts, so a line may be added, but none that has been released may change.
func TestScriptsReplayAsTheyFirstRan(t *testing.T) {
	text, err := os.ReadFile("testdata/frozen.txt")
	require.NoError(t, err)
	var pool Pool
	for line := range strings.Lines(string(text)) {
		source, err := strconv.Unquote(strings.TrimSpace(line[strings.IndexByte(line, '"'):]))
		require.NoError(t, err)
		result := execute(&pool, compile(t, source), false)
		assert.Equal(t, line, fmt.Sprintf("%d %.8s %q\n", result.steps, digest(fmt.Append(nil, result.reply, result.calls)), source))
	}
}
