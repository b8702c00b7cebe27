package migrate

import (
	"context"
	"encoding/binary"
	"errors"
	"iter"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/filter"
	native "github.com/weir/weir/filter/dump"
)

const chunkSize = 16 << 20

// chunk is one reply of SCANDUMP.
type chunk struct {
	iterator int64
	data     string
}

// isNative reports whether the chunk is in weir's own format, whose iterators
// start far above any of RedisBloom's.
func (c chunk) isNative() bool { return c.iterator >= 1<<52 }

// pieces cuts a chunk to the size that weir dumps, since RedisBloom 2.2 sends a whole layer at once.
// In its format an iterator is one more than the offset of the chunk's end.
func (c chunk) pieces() (pieces []chunk) {
	for !c.isNative() && c.iterator > 1 && len(c.data) > chunkSize {
		rest := c.data[chunkSize:]
		pieces = append(pieces, chunk{c.iterator - int64(len(rest)), c.data[:chunkSize]})
		c.data = rest
	}
	return append(pieces, c)
}

// content leaves out what differs between two dumps of the same native filter: the dump's id, and so its checksum.
func (c chunk) content() string {
	const idEnd, checksumSize = 26, 4
	if !c.isNative() || len(c.data) < idEnd+checksumSize {
		return c.data
	}
	return c.data[idEnd : len(c.data)-checksumSize]
}

// lastAdd is [bloom.LastAdd] for a dump's first chunk.
func (c chunk) lastAdd() (mark string, hasWindow bool) {
	header, err := native.DecodeFrame([]byte(c.data))
	if err != nil || header.Kind != filter.Bloom {
		return "", false
	}
	return bloom.LastAdd(header.Payload)
}

// chunks yields a dump, and ends after an error.
type chunks = iter.Seq2[chunk, error]

// dumper is one connection to a source.
type dumper interface {
	Do(ctx context.Context, args ...any) *redis.Cmd
	CFInfo(ctx context.Context, key string) *redis.CFInfoCmd
}

func dump(ctx context.Context, source dumper, f Filter) chunks {
	return func(yield func(chunk, error) bool) {
		c, err := scanDump(ctx, source, f, 0)
		if err == nil && c.iterator == 0 {
			emptyCuckooDump(source.CFInfo(ctx, f.Key))(yield)
			return
		}
		for (err != nil || c.iterator != 0) && yield(c, err) && err == nil {
			c, err = scanDump(ctx, source, f, c.iterator)
		}
	}
}

func scanDump(ctx context.Context, source dumper, f Filter, iterator int64) (chunk, error) {
	return parseChunk(source.Do(ctx, f.family.command("SCANDUMP"), f.Key, iterator), iterator)
}

// parseChunk reads the reply to a SCANDUMP that was given this iterator.
func parseChunk(cmd *redis.Cmd, iterator int64) (c chunk, _ error) {
	reply, err := cmd.Slice()
	if err != nil {
		return c, err
	}
	var understood bool
	if len(reply) == 2 {
		c.iterator, understood = reply[0].(int64)
		c.data, _ = reply[1].(string) // a cuckoo dump ends with a null
	}
	if !understood || c.iterator != 0 && c.iterator <= iterator {
		return c, errors.New("the reply to SCANDUMP is not a later iterator and a chunk")
	}
	return c, nil
}

// emptyCuckooDump makes up the dump that RedisBloom does not give for a cuckoo
// filter without items: a header for its first table, and that table's zeros.
func emptyCuckooDump(reply *redis.CFInfoCmd) chunks {
	return func(yield func(chunk, error) bool) {
		info, err := reply.Result()
		if err != nil {
			yield(chunk{}, err)
			return
		}
		header, err := binary.Append(nil, binary.LittleEndian, struct {
			Items, Buckets, Deletes, Tables      int64
			BucketSize, MaxIterations, Expansion uint16
		}{0, info.NumBuckets, info.NumItemsDeleted, 1, uint16(info.BucketSize), uint16(info.MaxIteration), uint16(info.ExpansionRate)})
		c, left := chunk{1, string(header)}, info.NumBuckets*info.BucketSize
		for yield(c, err) && left > 0 {
			size := min(left, chunkSize)
			c, left = chunk{c.iterator + size, string(make([]byte, size))}, left-size
		}
	}
}
