package filter

import (
	"errors"
	"fmt"
)

// Level numbers the sets of writes that builds of weir can apply. Each level
// includes those below it.
//
// The members of a group are upgraded one at a time, and all apply every entry,
// so a group takes a write only once every member has its level. To add a write:
//
//  1. Add a level, unless the newest is not released yet, and point NewestLevel at it.
//  2. Store what is new as a new mutation, or in a codec section of an existing one.
//  3. Give the mutation a level method that returns the new level if it uses that.
//  4. Where an older form of the write would do, plan that while [Keyspace.Level] is lower.
//
// To change what an existing write does, see [Entry.Rules].
type Level uint32

const (
	// ReleasedLevel is that of the first release, whose members report no level.
	ReleasedLevel Level = 1
	// SecondLevel has all that was added after the first release.
	SecondLevel Level = 2
	// NewestLevel is the highest that this build can apply.
	NewestLevel = SecondLevel
)

// ErrLevel means that a write was not applied, as some member of the group would not understand it.
var ErrLevel = errors.New("not every member of the group can apply this write yet")

// leveled is a mutation that the first release cannot apply, or not with every value of its fields.
type leveled interface{ level() Level }

// Level is the lowest level that can apply the entry.
func (e *Entry) Level() Level {
	level := max(ReleasedLevel, e.Rules)
	if e.Routing != nil {
		level = max(level, SecondLevel)
	}
	for _, m := range e.Mutations {
		if m, ok := m.(leveled); ok {
			level = max(level, m.level())
		}
	}
	return level
}

// CheckLevel returns an [ErrLevel] unless members at that level can apply the entry.
func (e *Entry) CheckLevel(available Level) error {
	available = max(available, ReleasedLevel)
	if needed := e.Level(); needed > available {
		return fmt.Errorf("%w: it needs level %d, and the oldest member has level %d; upgrade every member first",
			ErrLevel, needed, available)
	}
	return nil
}

// Level is the highest level that may be written now: the newest on a lone
// server, and in a group the lowest of any member. It may be called while a View is open.
func (ks *Keyspace) Level() Level { return ks.committer.level() }
