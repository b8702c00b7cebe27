package hashslot

import (
	"fmt"
	"iter"
	"math/bits"
	"strconv"
	"strings"
)

// Set is some slots. Its zero value is empty, and its text is like "0-99,512".
type Set [Count / 64]uint64

// Range is the slots from First to Last.
type Range struct{ First, Last int }

func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(r.First)
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// Where returns the slots that pass a test.
func Where(test func(slot int) bool) *Set {
	s := new(Set)
	for slot := range Count {
		if test(slot) {
			s.Add(slot)
		}
	}
	return s
}

// Parse reads slots and ranges that are separated by commas or spaces. It refuses a slot that is named twice.
func Parse(text string) (*Set, error) {
	s := new(Set)
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ' ' }) {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || first > last || last >= Count {
			return nil, fmt.Errorf("%.32q is not a slot from 0 to %d, or a range such as 0-8191", part, Count-1)
		}
		for slot := int(first); slot <= int(last); slot++ {
			if s.Has(slot) {
				return nil, fmt.Errorf("slot %d is named twice", slot)
			}
			s.Add(slot)
		}
	}
	return s, nil
}

// Add includes a slot.
func (s *Set) Add(slot int) { s[slot/64] |= 1 << (slot % 64) }

// Has reports whether a slot is included.
func (s *Set) Has(slot int) bool { return s[slot/64]&(1<<(slot%64)) != 0 }

// Within returns the slots that other has too.
func (s *Set) Within(other *Set) *Set {
	return Where(func(slot int) bool { return s.Has(slot) && other.Has(slot) })
}

// Len counts the slots.
func (s *Set) Len() (n int) {
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return n
}

// All yields the slots in order.
func (s *Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for slot := range Count {
			if s.Has(slot) && !yield(slot) {
				return
			}
		}
	}
}

// Ranges returns the fewest ranges that make up the set, in order.
func (s *Set) Ranges() (ranges []Range) {
	for slot := range s.All() {
		if last := len(ranges) - 1; last >= 0 && ranges[last].Last == slot-1 {
			ranges[last].Last = slot
		} else {
			ranges = append(ranges, Range{slot, slot})
		}
	}
	return ranges
}

func (s *Set) String() string {
	var parts []string
	for _, r := range s.Ranges() {
		parts = append(parts, r.String())
	}
	return strings.Join(parts, ",")
}

// MarshalText gives the set's text.
func (s *Set) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is Parse.
func (s *Set) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err == nil {
		*s = *parsed
	}
	return err
}
