package stress

import (
	"fmt"
	"maps"
	"slices"

	"github.com/anishathalye/porcupine"
)

// A groupCall is about one Bloom filter with up to 64 items, as bits, or about one item of a cuckoo filter.
type groupCall struct {
	verb    string
	subject string
	items   uint64
}

// The answer to a write that may or may not have applied.
const unknown = -2

type groupState struct {
	present uint64 // must not read as absent
	kept    uint64 // added since a rebuild began
	copies  int64
}

// step returns the state after a call, and whether it could have given that answer.
// A "maybe" is always allowed, so it is not recorded.
func (c groupCall) step(s groupState, answer int64) (_ groupState, possible bool) {
	switch c.verb {
	case "add":
		s.present, s.kept = s.present|c.items, s.kept|c.items
	case "absent":
		return s, s.present&c.items == 0
	case "delete":
		s = groupState{}
	case "begin":
		s.kept = 0
	case "commit":
		s.present = c.items | s.kept
	case "add a copy":
		s.copies++
	case "delete a copy":
		deleted := min(s.copies, 1)
		s.copies -= deleted
		return s, answer == deleted || answer == unknown
	case "count":
		return s, answer == s.copies
	}
	return s, true
}

// byItem gives each item of a Bloom filter a history of its own, which is all that holds under read leases. While a rebuild's
// commit is unacknowledged, one member may call an item absent that it removes, and then another one that it brings.
func byItem(history []porcupine.Operation) (split []porcupine.Operation) {
	for _, op := range history {
		c := op.Input.(groupCall)
		touchesAll := c.verb == "delete" || c.verb == "begin" || c.verb == "commit"
		if !touchesAll && c.items == 0 {
			split = append(split, op)
		}
		for item := range 64 {
			if bit := uint64(1) << item; touchesAll || c.items&bit != 0 {
				op.Input = groupCall{c.verb, fmt.Sprint(c.subject, "/", item), c.items & bit}
				split = append(split, op)
			}
		}
	}
	return split
}

var groupModel = (&porcupine.NondeterministicModel{
	Partition: func(history []porcupine.Operation) [][]porcupine.Operation {
		subjects := map[string][]porcupine.Operation{}
		for _, op := range history {
			subject := op.Input.(groupCall).subject
			subjects[subject] = append(subjects[subject], op)
		}
		return slices.Collect(maps.Values(subjects))
	},
	Init: func() []any { return []any{groupState{}} },
	Step: func(state, input, output any) (states []any) {
		if next, possible := input.(groupCall).step(state.(groupState), output.(int64)); possible {
			states = append(states, next)
		}
		if output.(int64) == unknown {
			states = append(states, state)
		}
		return states
	},
}).ToModel()
