package stress

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The model is exact: the tests use so few items, and such low error rates,
// that a filter's answers are those of a multiset.

const universe = 24

var places = []place{{0, "a"}, {0, "b"}, {0, "c"}, {0, "d"}, {1, "a"}, {1, "b"}}

type place struct {
	db   int
	name string
}

type copies [universe]int

type modelFilter struct {
	kind     string // BF or CF
	state    string // empty if ready
	items    copies
	deadline int64
	trusted  bool
	chunks   [][]any // of a dump being loaded
	job      *modelJob
	kept     copies // what a rebuild must carry

	hasWindow bool
	ages      [universe]int // in steps of time since each item's last add
}

type modelJob struct {
	name   string
	source copies
	sent   int
}

type model struct {
	filters  map[place]modelFilter
	maxLoads map[place]int64
}

func (m model) clone() model { return model{maps.Clone(m.filters), maps.Clone(m.maxLoads)} }

func emptyModel() model { return model{map[place]modelFilter{}, map[place]int64{}} }

func (f *modelFilter) add(item int, ifAbsent bool) {
	f.ages[item] = 0
	if f.items[item] == 0 || f.kind == "CF" && !ifAbsent {
		f.items[item]++
	}
	if f.job != nil || f.state == "unbuilt" {
		f.kept[item]++
	}
}

func (f *modelFilter) endJob() {
	f.job = nil
	if f.state != "unbuilt" {
		f.kept = copies{}
	}
}

func (f *modelFilter) count() (total int64) {
	for _, n := range f.items {
		total += int64(n)
	}
	return total
}

// afterRestart ends the rebuilds, and the trust too if writes may have been lost.
func (m model) afterRestart(distrust bool) model {
	m = m.clone()
	for at, f := range m.filters {
		f.endJob()
		f.trusted = f.trusted && !distrust
		m.filters[at] = f
	}
	return m
}

// seen is all that clients can tell of a key.
type seen struct {
	Kind, State               string
	Items                     copies
	Count, Deadline, MaxLoads int64
	Trusted                   bool
}

func (m model) expect() map[place]seen {
	all := map[place]seen{}
	for _, at := range places {
		s := seen{MaxLoads: cmp.Or(m.maxLoads[at], 64)}
		if f, exists := m.filters[at]; exists {
			s.Kind, s.State, s.Count, s.Deadline, s.Trusted = f.kind, f.state, f.count(), f.deadline, f.trusted
			if f.state == "" {
				s.Items = f.items
			}
		}
		all[at] = s
	}
	return all
}

func observe(ctx context.Context, conn *redis.Conn) (map[place]seen, error) {
	all := map[place]seen{}
	for _, at := range places {
		if err := conn.Select(ctx, at.db).Err(); err != nil {
			return nil, err
		}
		awaitExpiry(ctx, conn, at.name)
		guard, err := conn.Do(ctx, "GUARD.INFO", at.name).Slice()
		if err != nil {
			return nil, err
		}
		field := func(name string) int64 { return guard[slices.Index(guard, any(name))+1].(int64) }
		s := seen{MaxLoads: field("max-loads"), Trusted: field("trusted") == 1}
		s.Kind = map[string]string{"MBbloom--": "BF", "MBbloomCF": "CF"}[conn.Type(ctx, at.name).Val()]
		if s.Kind != "" {
			if err := s.readFilter(ctx, conn, at.name); err != nil {
				return nil, err
			}
		}
		all[at] = s
	}
	return all, nil
}

// awaitExpiry returns once a key that is about to expire has.
func awaitExpiry(ctx context.Context, conn *redis.Conn, name string) {
	for left := int64(0); 0 <= left && left < 1000; {
		var err error
		if left, err = conn.Do(ctx, "PTTL", name).Int64(); err != nil {
			return
		}
	}
}

func (s *seen) readFilter(ctx context.Context, conn *redis.Conn, name string) error {
	pipe, lookup := conn.Pipeline(), "CF.COUNT"
	if s.Kind == "BF" {
		lookup, s.Count = "BF.EXISTS", conn.BFCard(ctx, name).Val()
	} else {
		s.Count = conn.CFInfo(ctx, name).Val().NumItemsInserted
	}
	deadline, neverAdded := pipe.Do(ctx, "PEXPIRETIME", name), pipe.Do(ctx, lookup, name, "never added")
	var answers [universe]*redis.Cmd
	for item := range answers {
		answers[item] = pipe.Do(ctx, lookup, name, item)
	}
	_, err := pipe.Exec(ctx)
	millis, _ := deadline.Int64()
	s.Deadline = max(0, millis)
	switch {
	case err != nil && strings.Contains(err.Error(), "incomplete"):
		s.State = "loading"
	case err != nil:
		return fmt.Errorf("reading %s: %w", name, err)
	case neverAdded.Val() == int64(1):
		s.State = "unbuilt"
	default:
		for item, answer := range answers {
			s.Items[item], _ = answer.Int()
		}
	}
	return nil
}
