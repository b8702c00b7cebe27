package command

import (
	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
)

// RedisBloom's words.
const (
	errBadPosition    = Error("Invalid position")
	errBadBloomData   = Error("ERR received bad data")
	errBadCuckooChunk = Error("Couldn't load chunk!")
)

func planLoad(kind filter.Kind) writeHandler {
	return func(s *Session, args [][]byte) (filter.Mutation, error) {
		key, data := s.Key(args[1]), args[3]
		iterator, err := ParseInt(args[2])
		switch {
		case kind == filter.Cuckoo && (err != nil || iterator == 0):
			return nil, errBadPosition
		case err != nil:
			return nil, Error("ERR Second argument must be numeric")
		case iterator >= dump.FirstNativeIterator:
			return dump.Load(key, kind, data)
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
