package migrate

import (
	"context"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/redis/go-redis/v9"
)

// chunk is one reply of SCANDUMP.
type chunk struct {
	iterator int64
	data     string
}

// isNative reports whether the chunk is in weir's own format, whose iterators
// start far above any of RedisBloom's.
func (c chunk) isNative() bool { return c.iterator >= 1<<52 }

// dump yields a filter's chunks, and ends after an error.
func dump(ctx context.Context, source *redis.Tx, f Filter) iter.Seq2[chunk, error] {
	return func(yield func(chunk, error) bool) {
		c, err := scanDump(ctx, source, f, 0)
		if err == nil && c.iterator == 0 {
			dumpEmptyCuckoo(ctx, source, f.Key, yield)
			return
		}
		for (err != nil || c.iterator != 0) && yield(c, err) && err == nil {
			c, err = scanDump(ctx, source, f, c.iterator)
		}
	}
}

func scanDump(ctx context.Context, source *redis.Tx, f Filter, iterator int64) (c chunk, _ error) {
	reply, err := source.Do(ctx, string(f.family)+".SCANDUMP", f.Key, iterator).Slice()
	if err != nil {
		return c, err
	}
	var understood bool
	if len(reply) == 2 {
		c.iterator, understood = reply[0].(int64)
		c.data, _ = reply[1].(string) // a cuckoo dump ends with a null
	}
	if !understood || c.iterator != 0 && c.iterator <= iterator {
		return c, fmt.Errorf("the reply to %s.SCANDUMP is not a later iterator and a chunk", f.family)
	}
	return c, nil
}

// dumpEmptyCuckoo makes up the dump that RedisBloom does not give for a cuckoo
// filter without items: a header for its first table, and that table's zeros.
func dumpEmptyCuckoo(ctx context.Context, source *redis.Tx, key string, yield func(chunk, error) bool) {
	info, err := source.CFInfo(ctx, key).Result()
	if err != nil {
		yield(chunk{}, err)
		return
	}
	header, err := binary.Append(nil, binary.LittleEndian, struct {
		Items, Buckets, Deletes, Tables      int64
		BucketSize, MaxIterations, Expansion uint16
	}{0, info.NumBuckets, 0, 1, uint16(info.BucketSize), uint16(info.MaxIteration), uint16(info.ExpansionRate)})
	const chunkSize = 4 << 20
	c, left := chunk{1, string(header)}, info.NumBuckets*info.BucketSize
	for yield(c, err) && left > 0 {
		size := min(left, chunkSize)
		c, left = chunk{c.iterator + size, string(make([]byte, size))}, left-size
	}
}
