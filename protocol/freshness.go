package protocol

import (
	"slices"

	"github.com/weir/weir/filter"
)

// In a group, this node's copy may lack an add that another has acknowledged.
// So it says "maybe" at once, and anything else only after the group has
// confirmed that the copy is current. If that fails, the steps run in doubt:
// each gives what a stale copy can, or else CLUSTERDOWN.

// A hedge is what a command that reads filters can do with a copy that may be stale.
type hedge struct {
	// suffices reports whether answer would reply just as the command does with a current copy.
	suffices func(c *client, v filter.View, args [][]byte) bool
	answer   readHandler
}

// readsFilters reports whether a step's reply depends on the copy.
func (s *step) readsFilters() bool {
	return s.command != nil && s.command.read != nil && (s.command.firstKey != 0 || s.command.flags&listsKeys != 0) &&
		s.command.flags&nodeLocal == 0
}

// needsConfirmation looks ahead at the steps, under the lock that they will run under.
func (c *client) needsConfirmation(v filter.View, steps []step) bool {
	if len(c.entry.Watches) > 0 {
		return true
	}
	for i, selected := 0, false; i < len(steps); i++ {
		switch s := &steps[i]; {
		case !s.readsFilters():
			selected = selected || s.command != nil && s.command.flags&selectsDB != 0
		case selected || s.command.hedge == nil || !s.command.hedge.suffices(c, v, s.args):
			return true
		}
	}
	return false
}

// mustConfirm is false on a lone server, and for a connection that accepts stale answers.
func (c *client) mustConfirm() bool { return c.server.Group != nil && !c.acceptsStale }

// confirm is for a command that runs outside the steps.
func (c *client) confirm() (err error) {
	if c.mustConfirm() {
		return c.server.Group.Confirm()
	}
	c.server.Keyspace.Read(func(v filter.View) {
		if v.Blank() {
			err = filter.ErrCutOff
		}
	})
	return err
}

func (c *client) readInDoubt(s *step, v filter.View) error {
	if s.command.hedge == nil {
		return filter.ErrCutOff
	}
	return s.command.hedge.answer(c, v, s.args)
}

func lookUpHedge(kind filter.Kind, asArray bool) *hedge {
	return &hedge{
		suffices: func(c *client, v filter.View, args [][]byte) bool {
			f := v.Get(c.db, args[1])
			return f.Is(kind) && c.holdsAll(f, args[2:])
		},
		answer: func(c *client, v filter.View, args [][]byte) error {
			f, found := v.Get(c.db, args[1]), c.flags(len(args[2:]))
			switch {
			case !f.Is(kind) || f.Lookup(args[2:], found) != nil:
				return filter.ErrCutOff
			case !slices.Contains(found, false):
				if asArray {
					c.out.Array(len(found))
				}
				f.CountLookups(c.out.Bools(found), 0)
			case asArray:
				return filter.ErrCutOff
			default:
				c.answerEachInDoubt(found)
			}
			return nil
		},
	}
}

func (c *client) answerEachInDoubt(found []bool) {
	for _, maybe := range found {
		if maybe {
			c.out.Bool(true)
		} else {
			c.fail(filter.ErrCutOff)
		}
	}
}

// holdsAll starts with a few items, as one that is absent usually comes early.
func (c *client) holdsAll(f *filter.Filter, items [][]byte) bool {
	for size := 8; len(items) > 0; size *= 8 {
		found := c.flags(min(size, len(items)))
		if f.Lookup(items[:len(found)], found) != nil || slices.Contains(found, false) {
			return false
		}
		items = items[len(found):]
	}
	return true
}
