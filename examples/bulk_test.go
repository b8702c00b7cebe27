package examples_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

// bulkSnippet returns the lines that docs/bulk.md shows for a language.
func bulkSnippet(t *testing.T, language string) string {
	page, err := os.ReadFile("../docs/bulk.md")
	require.NoError(t, err)
	_, rest, found := strings.Cut(string(page), "```"+language+"\n")
	require.True(t, found)
	snippet, _, _ := strings.Cut(rest, "```")
	return snippet
}

// weirWithUsers returns the address of a server whose filter holds alice and zoë, but not mallory.
func weirWithUsers(t *testing.T) string {
	addr := testserver.Weir(t).Addr
	transcript.Dial(t, addr).Expect(`BF.MADD users alice "zo\xc3\xab"`, "[ :1 :1 ]")
	return addr
}

func requireKeepsUsers(t *testing.T, script *exec.Cmd) {
	output, err := script.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Equal(t, "alice zoë\n", string(output))
}

func TestBulkFromPython(t *testing.T) {
	t.Parallel()
	script := `import sys, redis
weir = redis.Redis.from_url(sys.argv[1], decode_responses=True)
ids = ["alice", "mallory", "zo\u00eb"]
` + bulkSnippet(t, "python") + "print(*maybe)"
	requireKeepsUsers(t, exec.CommandContext(t.Context(), pythonWithRedis(t), "-X", "utf8", "-c", script, "redis://"+weirWithUsers(t)))
}

func TestBulkFromNode(t *testing.T) {
	t.Parallel()
	script := `import { createClient } from "redis";
const weir = await createClient({ url: process.argv[1] }).connect();
const ids = ["alice", "mallory", "zoë"];
` + bulkSnippet(t, "js") + "console.log(...maybe); await weir.close();"
	cmd := exec.CommandContext(t.Context(), nodeWithRedis(t), "--input-type=module", "-e", script, "redis://"+weirWithUsers(t))
	cmd.Dir = "node"
	requireKeepsUsers(t, cmd)
}

func TestBulkFromGo(t *testing.T) {
	t.Parallel()
	weir := redis.NewClient(&redis.Options{Addr: weirWithUsers(t)})
	defer weir.Close()
	ctx, ids := t.Context(), []string{"alice", "mallory", "zoë"}

	joined := strings.Join(ids, "\n")
	answers, err := weir.Do(ctx, "BF.BULKEXISTS", "users", len(ids), "\n", joined).Text()
	require.NoError(t, err)
	require.Equal(t, "101", answers)

	source, err := os.ReadFile("bulk_test.go")
	require.NoError(t, err)
	require.Contains(t, strings.ReplaceAll(string(source), "\t", ""), bulkSnippet(t, "go"), "the page shows the lines above")
}
