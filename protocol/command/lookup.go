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
	return func(s *Session, v filter.View, args [][]byte) (err error) {
		f, items := v.Get(s.DB, args[1]), args[2:]
		found := s.scratch(len(items))
		if f == nil {
			clear(found)
		} else {
			err = f.Lookup(items, found)
		}
		if s.Gate.exists && (err != nil || slices.Contains(found, false)) {
			switch doubt := s.Gate.ask(v, s.DB, args[1]); {
			case errors.Is(doubt, errSourceInDoubt):
				for i := range found {
					found[i] = true
				}
			case errors.Is(doubt, filter.ErrCutOff) && err == nil && !asArray:
				s.answerOnlyMaybes(found)
				return nil
			case doubt != nil:
				return doubt
			}
		}
		if err != nil {
			return err
		}
		if asArray {
			s.Out.Array(len(items))
		}
		present := s.Out.Bools(found)
		if f != nil {
			f.CountLookups(len(items), len(items)-present)
		}
		return nil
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
