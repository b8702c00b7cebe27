package release

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/dumpfixture"
	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
)

// node is a running server and a client of it. Its methods fail the test on an error.
type node struct {
	*launch.Server
	t      *testing.T
	client *redis.Client
}

func connect(t *testing.T, server *launch.Server) node {
	client := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1, ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	return node{server, t, client}
}

func startRecorder(t *testing.T, args ...string) node {
	return connect(t, testserver.WeirFrom(t, *recorder, args...))
}

// try sends a command's words, which spaces separate, and then any further arguments.
func (n node) try(words string, more ...any) *redis.Cmd {
	var args []any
	for word := range strings.FieldsSeq(words) {
		args = append(args, word)
	}
	return n.client.Do(n.t.Context(), append(args, more...)...)
}

func (n node) do(words string, more ...any) any {
	n.t.Helper()
	reply, err := n.try(words, more...).Result()
	require.NoError(n.t, err, words)
	return reply
}

// items returns "item:from" up to, but not including, "item:to". RedisBloom's recorded dumps hold the same.
func items(from, to int) (list []any) {
	for i := from; i < to; i++ {
		list = append(list, "item:"+strconv.Itoa(i))
	}
	return list
}

// family returns the prefix of a key's commands. Each key's name starts with its kind.
func family(key string) string {
	if strings.HasPrefix(key, "cuckoo") {
		return "CF"
	}
	return "BF"
}

func (n node) add(key string, from, to int) {
	n.t.Helper()
	n.do(family(key)+".INSERT "+key+" ITEMS", items(from, to)...)
	n.requirePresent(key, from, to)
}

func (n node) remove(key string, from, to int) {
	n.t.Helper()
	for _, item := range items(from, to) {
		require.Equal(n.t, true, n.do("CF.DEL", key, item))
	}
}

func (n node) requirePresent(key string, from, to int) {
	n.t.Helper()
	require.NotContains(n.t, n.do(family(key)+".MEXISTS "+key, items(from, to)...), false, "%s lacks an item", key)
}

// beginRebuild starts a job and sends it the items below a number.
func (n node) beginRebuild(key string, count int) {
	n.t.Helper()
	n.do(family(key)+".REBUILD", key, "BEGIN", "job")
	n.do(family(key)+".REBUILD "+key+" ADD job 0", items(0, count)...)
}

func (n node) commitRebuild(key string, count int) {
	n.t.Helper()
	n.do(family(key)+".REBUILD", key, "COMMIT", "job", count, "FORCE")
}

func (n node) dump(key string) (chunks []dumpfixture.Chunk) {
	for iterator := int64(0); ; {
		reply := n.do(family(key)+".SCANDUMP", key, iterator).([]any)
		iterator = reply[0].(int64)
		if iterator == 0 {
			return chunks
		}
		chunks = append(chunks, dumpfixture.Chunk{Iterator: iterator, Data: []byte(reply[1].(string))})
	}
}

func (n node) load(key string, chunks []dumpfixture.Chunk) {
	n.t.Helper()
	for _, chunk := range chunks {
		n.do(family(key)+".LOADCHUNK", key, chunk.Iterator, chunk.Data)
	}
}

func (n node) keys() []string {
	keys, err := n.client.Keys(n.t.Context(), "*").Result()
	require.NoError(n.t, err)
	slices.Sort(keys)
	return keys
}

// describe returns all that a client can learn of the filters and that must survive a restart.
func (n node) describe() string {
	var text strings.Builder
	for _, key := range n.keys() {
		fmt.Fprintf(&text, "%s\n  memory %v, expires %v\n", key, n.do("MEMORY USAGE", key), n.do("PEXPIRETIME", key))
		fmt.Fprintln(&text, "  guard:", pick(n.do("GUARD.INFO", key), "trusted", "missing-ttl", "lease", "max-loads"))
		status := n.do(family(key)+".REBUILD", key, "STATUS")
		fmt.Fprintln(&text, "  rebuild:", pick(status, "state", "filter", "last-items", "last-time-ms"))
		state := status.(map[any]any)["filter"]
		if state == "loading" {
			continue
		}
		fmt.Fprintln(&text, "  info:", n.do(family(key)+".INFO", key))
		answers := n.do(family(key)+".MEXISTS "+key, items(0, 5000)...).([]any)
		fmt.Fprintf(&text, "  first absent item %d, answers %s\n", slices.Index(answers, any(false)), digest(fmt.Append(nil, answers)))
		if state == "ready" {
			fmt.Fprintln(&text, "  dump", digest(dumpedBytes(n.dump(key))))
		}
	}
	return text.String()
}

// pick leaves out a reply's other fields, so that a later weir may add some.
func pick(reply any, names ...string) string {
	var fields []string
	for _, name := range names {
		fields = append(fields, fmt.Sprintf("%s %v", name, reply.(map[any]any)[name]))
	}
	return strings.Join(fields, ", ")
}

func digest(data []byte) string { return fmt.Sprintf("%.16x", sha256.Sum256(data)) }

// dumpedBytes joins the chunks, without the random id and the checksum that each native chunk has.
func dumpedBytes(chunks []dumpfixture.Chunk) (data []byte) {
	const idStart, idEnd = 2, 10 // The id follows the version and the kind.
	for _, chunk := range chunks {
		frame, native := bytes.CutPrefix(chunk.Data, []byte("weir filter dump"))
		if native {
			frame = slices.Concat(frame[:idStart], frame[idEnd:len(frame)-crc32.Size])
		}
		data = append(data, frame...)
	}
	return data
}
