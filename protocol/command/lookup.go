package command

import (
	"errors"
	"slices"

	"github.com/weir/weir/filter"
)

// The commands here take a filter of either kind. To treat the other kind as a
// missing key, as RedisBloom does, would say "absent" of an item that was added.

// lookUp answers each item, within an array if asArray.
func lookUp(asArray bool) Handler {
	return func(s *Session, v filter.View, args [][]byte) error {
		f, items := v.Get(s.DB, args[1]), args[2:]
		found := s.scratch(len(items))
		err := probe(f, items, found)
		switch doubt := s.passGate(v, args[1], found, err); {
		case doubt == nil:
		case errors.Is(doubt, filter.ErrCutOff) && err == nil && !asArray:
			s.answerOnlyMaybes(found)
			return nil
		default:
			return doubt
		}
		if err != nil {
			return err
		}
		if asArray {
			s.Out.Array(len(items))
		}
		countLookups(f, len(items), s.Out.Bools(found))
		return nil
	}
}

// probe looks items up in this node's copy of a filter, which is nil for a missing key.
func probe(f *filter.Filter, items [][]byte, found []bool) error {
	if f == nil {
		clear(found)
		return nil
	}
	return f.Lookup(items, found)
}

// passGate returns nil if the outcome of a probe may be told to the client. While
// the key's source is in doubt, it first turns every answer into "maybe".
func (s *Session) passGate(v filter.View, name []byte, found []bool, probeErr error) error {
	if !s.Gate.exists() || probeErr == nil && !slices.Contains(found, false) {
		return nil
	}
	doubt := s.Gate.ask(v, s.DB, name)
	if !errors.Is(doubt, errSourceInDoubt) {
		return doubt
	}
	for i := range found {
		found[i] = true
	}
	return nil
}

func countLookups(f *filter.Filter, items, present int) {
	if f != nil {
		f.CountLookups(items, items-present)
	}
}

// answerOnlyMaybes replies to merged commands on a member that is cut off.
func (s *Session) answerOnlyMaybes(found []bool) {
	for _, maybe := range found {
		if maybe {
			s.Out.Bool(true)
		} else {
			s.Fail(filter.ErrCutOff)
		}
	}
}

// countCopies asks the gate first, as a stale count of any size may be too low.
func countCopies(s *Session, v filter.View, args [][]byte) error {
	if err := s.Gate.AskGroup(v); err != nil {
		return err
	}
	var least uint64
	switch doubt := s.Gate.ask(v, s.DB, args[1]); {
	case errors.Is(doubt, errSourceInDoubt):
		least = 1
	case doubt != nil:
		return doubt
	}
	copies, err := s.copies(v.Get(s.DB, args[1]), args[2:3])
	if err == nil {
		s.Out.Int(int64(max(least, copies)))
	}
	return err
}

// copies counts one item. A Bloom filter keeps no copies, so it counts 1 for "maybe".
func (s *Session) copies(f *filter.Filter, item [][]byte) (uint64, error) {
	if f == nil {
		return 0, nil
	}
	if f.Is(filter.Cuckoo) {
		return f.Copies(item[0])
	}
	found := s.scratch(1)
	if err := f.Lookup(item, found); err != nil || !found[0] {
		return 0, err
	}
	return 1, nil
}
