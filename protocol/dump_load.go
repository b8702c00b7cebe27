package protocol

import (
	"fmt"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
)

// RedisBloom's words.
const (
	errBadPosition    = replyError("Invalid position")
	errBadBloomData   = replyError("ERR received bad data")
	errBadCuckooChunk = replyError("Couldn't load chunk!")
)

func planLoad(kind filter.Kind) writeHandler {
	return func(c *client, args [][]byte) (filter.Mutation, error) {
		key, data := c.key(args[1]), args[3]
		iterator, err := parseInt(args[2])
		switch {
		case kind == filter.Cuckoo && (err != nil || iterator == 0):
			return nil, errBadPosition
		case err != nil:
			return nil, replyError("ERR Second argument must be numeric")
		case iterator >= firstNativeIterator:
			return planNativeLoad(key, kind, data)
		case iterator == 1:
			return &filter.LoadHeader{Key: key, Kind: kind, Header: data}, nil
		case len(data) > 0 && iterator > int64(len(data)):
			return &filter.LoadChunk{Key: key, Kind: kind, Offset: uint64(iterator) - 1 - uint64(len(data)), Bytes: data}, nil
		case kind == filter.Cuckoo:
			return nil, errBadCuckooChunk
		default:
			return nil, errBadBloomData
		}
	}
}

func planNativeLoad(key filter.Key, kind filter.Kind, data []byte) (filter.Mutation, error) {
	switch frame, err := decodeDumpFrame(data); {
	case err != nil:
		return nil, err
	case frame.kind != kind:
		return nil, fmt.Errorf("the chunk is from the dump of a %s filter", frame.kind)
	case frame.position == 0:
		return &filter.LoadHeader{Key: key, Kind: kind, Dump: frame.id, Header: frame.payload}, nil
	default:
		return &filter.LoadChunk{Key: key, Kind: kind, Dump: frame.id, Offset: frame.position - 1, Bytes: frame.payload}, nil
	}
}

func replyBloomLoad() replyHandler {
	reply := rewording(replyOK, errBadBloomData, bloom.ErrBadHeader)
	reply = rewording(reply, "ERR invalid offset - no link found", filter.ErrChunkOffset)
	return rewording(reply, "ERR invalid chunk - Too big for current filter", filter.ErrChunkSize)
}

func replyCuckooLoad() replyHandler {
	reply := rewording(replyOK, "Invalid header", cuckoo.ErrHeaderSize)
	reply = rewording(reply, "Couldn't create filter!", cuckoo.ErrBadHeader)
	return rewording(reply, errBadCuckooChunk, filter.ErrChunkOffset, filter.ErrChunkSize)
}
