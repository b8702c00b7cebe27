package group

import (
	"errors"
	"fmt"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
)

// A group is upgraded one member at a time, and every member must understand
// every entry and snapshot. So the group has a level, which all its members have:
//
//  1. Each request between members carries the caller's build, outside the log.
//  2. Once the leader has lately heard a higher level from every member, sidecars
//     too, it proposes to raise the group's level. That is a change of membership,
//     which Raft accepts only if the leader has applied all earlier ones, so no
//     member can have been overlooked.
//  3. From that entry on, writes of the new level are allowed, and nodes of a lower
//     level are refused. A change that adds a member carries that member's level,
//     so one that was proposed before the rise and logged after it adds nobody.
//
// A group's level never falls. At the first release's level, no record mentions
// levels at all. To add to the group's own records, add a codec section, and use
// it only once the group has the level that introduced it.

// A build is a version of weir, and the highest level that it can apply.
type build struct {
	version string
	level   filter.Level
}

// buildOf counts a caller that reports no level as the first release.
func buildOf(route wire.Route) build {
	return build{version: route.Version, level: max(filter.Level(route.Level), filter.ReleasedLevel)}
}

func (b build) String() string {
	if b.version == "" {
		return fmt.Sprintf("a weir that reports no version (level %d)", b.level)
	}
	return fmt.Sprintf("weir %s (level %d)", b.version, b.level)
}

// groupLevel is a group's level, and the version of the member that set it. Its zero value is the first release's.
type groupLevel build

func (l groupLevel) number() filter.Level { return max(l.level, filter.ReleasedLevel) }

func (l *groupLevel) code(c *codec.Codec) {
	if c.Section("level", l.level > filter.ReleasedLevel) {
		codec.Int(c, &l.level)
		c.String(&l.version)
	}
}

// check refuses a node whose build is too old for the group.
func (l groupLevel) check(node build) error {
	if node.level >= l.number() {
		return nil
	}
	return wire.Refusal(fmt.Sprintf("the group was upgraded to %v, and this node runs %v; upgrade this node", build(l), node))
}

// explain adds the versions involved to an error from decoding what only a newer build understands.
func (l groupLevel) explain(err error, reader build) error {
	if !errors.Is(err, codec.ErrNewer) {
		return err
	}
	if refusal := l.check(reader); refusal != nil {
		return fmt.Errorf("%w: %w", err, refusal)
	}
	return fmt.Errorf("%w; this node runs %v", err, reader)
}
