package protocol_test

import (
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/dumpfixture"
)

// dumpClient is one connection, which uses one family of commands.
type dumpClient struct {
	t      *testing.T
	redis  *redis.Client
	family string
}

func newDumpClient(t *testing.T, addr, family string, protocol int) dumpClient {
	client := redis.NewClient(&redis.Options{Addr: addr, Protocol: protocol, PoolSize: 1, PipelinePoolSize: -1}) // one connection
	t.Cleanup(func() { _ = client.Close() })
	return dumpClient{t, client, family}
}

func (c dumpClient) another() dumpClient {
	return newDumpClient(c.t, c.redis.Options().Addr, c.family, 3)
}

func (c dumpClient) try(verb string, args ...any) *redis.Cmd {
	return c.redis.Do(c.t.Context(), append([]any{c.family + "." + verb}, args...)...)
}

func (c dumpClient) must(args ...any) {
	c.t.Helper()
	require.NoError(c.t, c.redis.Do(c.t.Context(), args...).Err())
}

func dumpArguments(items [][]byte, first ...any) []any {
	for _, item := range items {
		first = append(first, item)
	}
	return first
}

func dumpItems(prefix string, count int) (items [][]byte) {
	for i := range count {
		items = append(items, []byte(prefix+strconv.Itoa(i)))
	}
	return items
}

func (c dumpClient) add(key string, items [][]byte) {
	c.t.Helper()
	c.must(dumpArguments(items, c.family+".INSERT", key, "ITEMS")...)
}

func (c dumpClient) lookUp(key string, items [][]byte) []bool {
	c.t.Helper()
	found, err := c.try("MEXISTS", dumpArguments(items, key)...).BoolSlice()
	require.NoError(c.t, err)
	return found
}

func dumpChunk(cmd *redis.Cmd) (dumpfixture.Chunk, error) {
	reply, err := cmd.Slice()
	if err != nil {
		return dumpfixture.Chunk{}, err
	}
	data, _ := reply[1].(string)
	return dumpfixture.Chunk{Iterator: reply[0].(int64), Data: []byte(data)}, nil
}

func (c dumpClient) scan(key string, iterator int64) dumpfixture.Chunk {
	c.t.Helper()
	chunk, err := dumpChunk(c.try("SCANDUMP", key, iterator))
	require.NoError(c.t, err)
	return chunk
}

// finish returns the whole of a dump that has begun.
func (c dumpClient) finish(key string, chunk dumpfixture.Chunk) (chunks []dumpfixture.Chunk) {
	c.t.Helper()
	for ; chunk.Iterator != 0; chunk = c.scan(key, chunk.Iterator) {
		chunks = append(chunks, chunk)
	}
	return chunks
}

func (c dumpClient) dump(key string) []dumpfixture.Chunk { return c.finish(key, c.scan(key, 0)) }

func (c dumpClient) offer(key string, chunk dumpfixture.Chunk) error {
	return c.try("LOADCHUNK", key, chunk.Iterator, chunk.Data).Err()
}

func (c dumpClient) load(key string, chunks ...dumpfixture.Chunk) {
	c.t.Helper()
	for _, chunk := range chunks {
		require.NoError(c.t, c.offer(key, chunk))
	}
}
