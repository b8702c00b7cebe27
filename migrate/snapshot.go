package migrate

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisinfo"
)

// A snapshot is a key as it was at one offset of the source's stream.
type snapshot struct {
	Filter     // without a family if the key held no filter
	offset     int64
	millisLeft int64
	info       redisinfo.Info
}

// look takes a snapshot of all but the filter's contents. The reads in with run in the same transaction.
func (n *node) look(ctx context.Context, key string, with ...redis.Cmder) (snapshot, error) {
	pipe := n.client.TxPipeline()
	info, kind, left := pipe.Info(ctx), pipe.Type(ctx, key), pipe.Do(ctx, "PTTL", key)
	_ = pipe.BatchProcess(ctx, with...) // it only queues
	_, _ = pipe.Exec(ctx)               // each command has its error, and the reads may be refused
	millisLeft, err := left.Int64()
	if err = cmp.Or(err, kind.Err(), info.Err()); err != nil {
		return snapshot{}, err
	}
	s := snapshot{Filter: Filter{key, families[kind.Val()], n}, millisLeft: millisLeft, info: redisinfo.Parse(info.Val())}
	s.offset, err = n.offsetIn(s.info)
	return s, err
}

// offsetIn reads from the node's INFO how long its stream is.
func (n *node) offsetIn(info redisinfo.Info) (int64, error) {
	if err := info.CheckUnchanged(n.before); err != nil {
		return 0, err
	}
	offset, err := strconv.ParseInt(info["master_repl_offset"], 10, 64)
	if err != nil {
		return 0, errors.New("its INFO has no master_repl_offset, which a live move needs")
	}
	return offset, nil
}

// errRaced means that a filter grew or was replaced between two reads of it.
var errRaced = errors.New("the filter changed its shape")

// survey walks the dump, and returns the iterators that its chunks are asked for by. It stops past limit bytes.
func (f Filter) survey(ctx context.Context, limit int64) (iterators []int64, _ error) {
	for c := (chunk{}); ; {
		iterators = append(iterators, c.iterator)
		if c.iterator > limit {
			return iterators, nil
		}
		var err error
		if c, err = scanDump(ctx, f.node.client, f, c.iterator); err != nil || c.iterator == 0 {
			return iterators, err
		}
	}
}

// dumpAtOnce asks for every chunk in one transaction, so that the dump is exact.
// A cuckoo filter needs that, as adds move fingerprints and cannot be repeated.
func (f Filter) dumpAtOnce(ctx context.Context, iterators []int64) (snapshot, chunks, error) {
	// With EXPANSION 1, a busy filter may have added tables like its last since the survey.
	const spare = 16
	if n := len(iterators); n > 2 {
		for range spare {
			iterators = append(iterators, iterators[len(iterators)-1]+iterators[n-1]-iterators[n-2])
		}
	}
	info := redis.NewCFInfoCmd(ctx, "CF.INFO", f.Key)
	var reads []redis.Cmder
	if f.family == cuckooFamily {
		reads = append(reads, info)
	}
	replies := make([]*redis.Cmd, len(iterators))
	for i, iterator := range iterators {
		replies[i] = redis.NewCmd(ctx, f.family.command("SCANDUMP"), f.Key, iterator)
		reads = append(reads, replies[i])
	}
	s, err := f.node.look(ctx, f.Key, reads...)
	if err != nil || s.family != f.family {
		return s, nil, cmp.Or(err, errRaced)
	}
	var all []chunk
	for i, iterator := range iterators {
		c, err := parseChunk(replies[i], iterator)
		switch {
		case i > 0 && iterator != all[i-1].iterator:
			return s, nil, errRaced
		case err != nil:
			return s, nil, err
		case c.iterator == 0 && i == 0:
			return s, emptyCuckooDump(info), nil
		case c.iterator == 0:
			return s, listed(all), nil
		}
		all = append(all, c)
	}
	return s, nil, errRaced
}

func listed(all []chunk) chunks {
	return func(yield func(chunk, error) bool) {
		for _, c := range all {
			if !yield(c, nil) {
				return
			}
		}
	}
}

// dumpBesideAdds reads a Bloom filter a chunk at a time, as far as the layers that its header
// names. Bits are only ever set, so the dump holds all that was added up to the snapshot's offset.
func (f Filter) dumpBesideAdds(ctx context.Context) (snapshot, chunks, error) {
	first := redis.NewCmd(ctx, "BF.SCANDUMP", f.Key, 0)
	s, err := f.node.look(ctx, f.Key, first)
	if err != nil || s.family != bloomFamily {
		return s, nil, cmp.Or(err, errRaced)
	}
	return s, func(yield func(chunk, error) bool) {
		c, err := parseChunk(first, 0)
		for size := bloomSize(c.data); yield(c, err) && err == nil && c.iterator <= size; {
			c, err = scanDump(ctx, f.node.client, f, c.iterator)
			if err == nil && c.iterator == 0 {
				err = errRaced
			}
		}
	}, nil
}

// bloomSize adds up the layers in a dump's header, where each begins with its length in bytes.
func bloomSize(header string) (size int64) {
	const start, perLayer = 20, 53
	for at := start; at+perLayer <= len(header); at += perLayer {
		size += int64(binary.LittleEndian.Uint64([]byte(header[at : at+8])))
	}
	return size
}

// checkRoom fails if replies of that size would push the source past its
// maxmemory, where it would evict keys or refuse its own clients' writes.
func (s snapshot) checkRoom(size int64) error {
	limit, _ := strconv.ParseInt(s.info["maxmemory"], 10, 64) // 0 if there is none
	used, _ := strconv.ParseInt(s.info["used_memory"], 10, 64)
	if limit > 0 && used+size > limit {
		return fmt.Errorf("%w: raise its maxmemory by %s", ErrNoRoom, humanize.IBytes(uint64(used+size-limit)))
	}
	return nil
}
