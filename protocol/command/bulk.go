package command

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

// A client library spends far longer on encoding an argument and decoding a reply
// than the server does on an item. So the bulk commands take all their items in
// one argument, and answer in one string. An add is logged as any other is.

const (
	// maxBulkItems is as many as a request can have arguments. docs/configuration.md states it.
	maxBulkItems = 4 << 20
	// bulkChunk is how many items a lookup splits off at once, so that they stay in the nearest cache.
	bulkChunk = 512
)

// splitItems reads the arguments "key count separator items".
func splitItems(args [][]byte) (resp.Joined, error) {
	var count int
	err := ParseIn(&count, args[2], Interval{0, maxBulkItems}, errNotInteger, "ERR count must be in the range %s")
	if err != nil {
		return resp.Joined{}, err
	}
	return resp.Split(args[4], args[3], count)
}

// JoinedItems is the most items that a write will split out of its arguments, each of which takes memory.
func (cmd *Command) JoinedItems(args [][]byte) int {
	if cmd.Flags&joinsItems == 0 || cmd.Write == nil {
		return 0
	}
	items, _ := splitItems(args) // A command that is in error splits none.
	return items.Len()
}

// spareItems returns room for n items, after those that planned adds still need.
func (s *Session) spareItems(n int) [][]byte {
	s.items = slices.Grow(s.items, n)
	return s.items[len(s.items):][:n:n]
}

func lookUpInBulk(s *Session, v filter.View, args [][]byte) error {
	joined, err := splitItems(args)
	if err != nil {
		return err
	}
	f, found := v.Get(s.DB, args[1]), s.scratch(joined.Len())
	chunk := s.spareItems(min(joined.Len(), bulkChunk))
	for rest := found; len(rest) > 0 && err == nil; {
		items := joined.Read(chunk)
		err = probe(f, items, rest[:len(items)])
		rest = rest[len(items):]
	}
	if doubt := s.passGate(v, args[1], found, err); doubt != nil {
		return doubt
	}
	if err == nil {
		countLookups(f, len(found), s.Out.Digits(found))
	}
	return err
}

func planBulkAdd(kind filter.Kind) writeHandler {
	return func(s *Session, args [][]byte) (filter.Mutation, error) {
		joined, err := splitItems(args)
		if err != nil {
			return nil, err
		}
		items := joined.Read(s.spareItems(joined.Len()))
		s.items = s.items[:len(s.items)+len(items)]
		return s.newAdd(kind, args[1], items), nil
	}
}

// replyBulkAdd fails if any item was refused, as a mark within a string would be
// easy to overlook. The error ends with the answers, so that the client can tell which.
func replyBulkAdd(s *Session, result filter.Result) error {
	if result.Err != nil {
		return result.Err
	}
	first := slices.IndexFunc(result.Refused, func(err error) bool { return err != nil })
	if first < 0 {
		s.Out.Digits(result.Changed)
		return nil
	}
	answers := make([]byte, len(result.Changed))
	for i, changed := range result.Changed {
		switch {
		case result.Refused[i] != nil:
			answers[i] = '-'
		case changed:
			answers[i] = '1'
		default:
			answers[i] = '0'
		}
	}
	return Errorf("%s (a dash marks each refused item) %s", wording(result.Refused[first]), answers)
}
