package cuckoo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/codec"
)

// ErrBadState means that a state record does not describe a filter.
var ErrBadState = errors.New("invalid cuckoo filter state")

const stateVersion = 1

// state is all of a filter but its slabs' bytes.
type state struct {
	Config
	imported       bool
	buckets        uint64
	count, deletes uint64
	tables         []tableState
}

type tableState struct {
	bits     uint8
	used     uint64
	counters []counterState // in the order of their keys
	doubled  bool           // twice as large as the table before, although the expansion is 1
}

type counterState struct {
	counterKey
	copies uint64
}

func compareCounters(a, b counterState) int {
	return cmp.Or(cmp.Compare(a.bucket, b.bucket), cmp.Compare(a.fingerprint, b.fingerprint))
}

func (s *state) fields(c *codec.Codec) {
	version := stateVersion
	codec.Int(c, &version)
	if version != stateVersion {
		c.Fail(fmt.Errorf("format version %d is not supported", version))
	}
	c.Bool(&s.imported)
	codec.Int(c, &s.Capacity)
	c.Float(&s.ErrorRate)
	codec.Int(c, &s.BucketSize)
	codec.Int(c, &s.MaxIterations)
	codec.Int(c, &s.Expansion)
	c.Word(&s.Salt)
	codec.Int(c, &s.buckets)
	codec.Int(c, &s.count)
	codec.Int(c, &s.deletes)
	codec.List(c, &s.tables, func(t *tableState) {
		codec.Int(c, &t.bits)
		codec.Int(c, &t.used)
		codec.List(c, &t.counters, func(counter *counterState) {
			codec.Int(c, &counter.bucket)
			codec.Int(c, &counter.fingerprint)
			codec.Int(c, &counter.copies)
		})
		t.doubled = c.Section("doubled", t.doubled)
	})
}

// AppendState appends a record of the settings, sizes and counts, without the
// tables' bytes. To save a whole filter, use [Filter.WriteTo].
func (f *Filter) AppendState(dst []byte) []byte {
	s := state{
		Config: f.storedConfig(), imported: f.Imported(), buckets: f.Buckets(), count: f.count, deletes: f.deletes,
		tables: make([]tableState, len(f.tables)),
	}
	for i := range f.tables {
		t := &f.tables[i]
		counters := make([]counterState, 0, len(t.counters))
		for key, copies := range t.counters {
			counters = append(counters, counterState{key, copies})
		}
		slices.SortFunc(counters, compareCounters)
		doubled := f.expansion == 1 && i > 0 && t.shift > f.tables[i-1].shift
		s.tables[i] = tableState{t.bits, t.used, counters, doubled}
	}
	return codec.Append(dst, s.fields)
}

// decodeState reads and checks a record, and allocates none of its tables.
func decodeState(record []byte) (blueprint, error) {
	var s state
	if err := codec.Decode(record, s.fields); err != nil {
		return blueprint{}, fmt.Errorf("%w: %w", ErrBadState, err)
	}
	return s.blueprint(ErrBadState)
}

// blueprint wraps invalid in the error for a state that no filter could have.
func (s *state) blueprint(invalid error) (blueprint, error) {
	tables, err := s.planTables()
	if errors.Is(err, ErrNoMemory) {
		// Callers must not take this for a shortage that could pass.
		err = errors.New("a table is too large")
	}
	if err != nil {
		return blueprint{}, fmt.Errorf("%w: %w", invalid, err)
	}
	return blueprint{s.Config, s.count, s.deletes, tables}, nil
}

// check and planTables accept every state that calls can lead to from one they
// accepted, whatever its slabs held. Otherwise a bad dump could block a restart.
func (s *state) check() error {
	if err := s.checkStored(); err != nil {
		return err
	}
	switch {
	case len(s.tables) == 0, len(s.tables) > 1 && s.Expansion == 0:
		return fmt.Errorf("%d tables with an expansion of %d", len(s.tables), s.Expansion)
	case s.imported:
		return s.checkImported()
	case s.buckets == 0 || s.buckets%2 != 0:
		return fmt.Errorf("%d buckets is not an even number from 2 up", s.buckets)
	}
	return nil
}

func (s *state) planTables() ([]table, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	tables := make([]table, len(s.tables))
	last := shape{buckets: s.buckets, bucketSize: uint8(s.BucketSize), bits: s.tables[0].bits, imported: s.imported}
	expansion := 1
	for i, stored := range s.tables {
		if stored.bits < max(last.bits, 1) || stored.bits > maxBits {
			return nil, fmt.Errorf("table %d has fingerprints of %d bits", i, stored.bits)
		}
		if stored.doubled {
			if i == 0 || s.Expansion != 1 || s.imported {
				return nil, fmt.Errorf("table %d cannot have doubled", i)
			}
			expansion = 2
		}
		t, err := successor(last, expansion, stored.bits)
		if err == nil {
			err = t.adopt(stored)
		}
		if err != nil {
			return nil, err
		}
		tables[i], last, expansion = t, t.shape, s.Expansion
	}
	// An empty table must take an item, or an add would grow the filter without end.
	if first := &tables[0]; s.Capacity > first.slots() || !s.imported && first.limit == 0 {
		return nil, fmt.Errorf("%d slots cannot hold a capacity of %d", first.slots(), s.Capacity)
	}
	return tables, nil
}

func (t *table) adopt(stored tableState) error {
	if stored.used > t.slots() {
		return fmt.Errorf("%d of %d slots are in use", stored.used, t.slots())
	}
	t.used = stored.used
	for i, c := range stored.counters {
		inTable := c.bucket < t.buckets && c.fingerprint>>t.bits == 0
		inOrder := i == 0 || compareCounters(stored.counters[i-1], c) < 0
		if !inTable || !inOrder || c.copies == 0 {
			return fmt.Errorf("counter %d is out of range or out of order", i)
		}
		t.setCounter(c.counterKey, c.copies)
	}
	return nil
}
