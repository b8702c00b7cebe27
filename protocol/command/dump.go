package command

import (
	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
)

func dumpCommands() []*Command {
	return append([]*Command{{
		Usage:   "BF.SCANDUMP key iterator",
		Summary: "Returns the next iterator and chunk of a dump, which starts and ends with iterator 0. Adds may go on meanwhile.",
		Act:     scanDump(dump.Request{Kind: filter.Bloom}),
	}, {
		Usage:   "BF.LOADCHUNK key iterator data",
		Summary: "Loads one reply of `BF.SCANDUMP`, weir's or RedisBloom's. Lookups fail until all have arrived.",
		Write:   planLoad(filter.Bloom), Reply: replyBloomLoad(),
	}, {
		Usage:   "CF.SCANDUMP key iterator",
		Summary: "The same for a cuckoo filter. It fails if the filter is written to meanwhile.",
		Act:     scanDump(dump.Request{Kind: filter.Cuckoo}),
	}, {
		Usage:   "CF.LOADCHUNK key iterator data",
		Summary: "Loads one reply of `CF.SCANDUMP`, weir's or RedisBloom's. Lookups fail until all have arrived.",
		Write:   planLoad(filter.Cuckoo), Reply: replyCuckooLoad(),
	}, {
		Usage:   "WEIR.SCANDUMP key iterator",
		Summary: "The same as `BF.SCANDUMP` for either kind of filter, but always in weir's format. `weir export` uses it.",
		Act:     scanDump(dump.Request{Framed: true}),
	}}, wholeDumpCommands()...)
}

// scanDump completes a request with the command's arguments.
func scanDump(form dump.Request) Handler {
	kind := form.Kind
	return func(s *Session, v filter.View, args [][]byte) error {
		iterator, err := ParseInt(args[2])
		switch {
		case kind == filter.Cuckoo && (err != nil || iterator < 0):
			return errBadPosition
		case err != nil:
			return Error("Second argument must be numeric")
		}
		request := form
		request.DB, request.Name, request.Iterator = s.DB, args[1], iterator
		chunk, err := s.env.dumps.Next(v, request, &s.dump)
		if err != nil {
			return err
		}
		s.Out.Array(2)
		s.Out.Int(chunk.Iterator)
		if chunk.Iterator == 0 && kind == filter.Cuckoo {
			s.Out.Null()
		} else {
			s.Out.Bulk(chunk.Data)
		}
		return nil
	}
}
