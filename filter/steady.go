package filter

import (
	"sync"
	"time"
)

// Windows cannot go by an entry's Time. A wall clock that was set forward, or a new leader's that is
// fast, would end them early, and one that was set back would stop them. So they go by a steady time,
// which starts at the wall clock's and then runs with the monotonic clock of whoever stamps the entries:
//
//   - A lone server or a leader stamps each entry, once the keyspace has held a window.
//   - A follower sets its clock by each stamp as it applies. That can only make it
//     slow, which keeps items longer, and it carries on from there if it comes to lead.
//   - Only a process that has seen no fresh stamp asks the wall clock, for how long it was stopped.
//     A member that has caught up with a leader logs an empty entry, so as to see one.

// A steadyTime is in milliseconds. The wall clock was skew ahead of it.
type steadyTime struct{ now, skew int64 }

// next is the time of an entry that comes after one at t. It never goes back.
func (t steadyTime) next(entry *Entry) steadyTime {
	if entry.Steady == 0 {
		return steadyTime{max(t.now, entry.Time-t.skew), t.skew}
	}
	now := max(t.now, entry.Steady)
	return steadyTime{now, entry.Time - now}
}

// A steadyClock tells this process the steady time. It is safe for concurrent use.
type steadyClock struct {
	wall   func() time.Time
	uptime func() time.Duration

	mu      sync.Mutex
	logged  steadyTime
	running bool
	origin  int64 // the time at an uptime of 0, once it is running
}

func (c *steadyClock) init(wall func() time.Time) {
	started := wall()
	c.wall, c.uptime = wall, func() time.Duration { return wall().Sub(started) }
}

// note tells the clock of the log's latest time.
func (c *steadyClock) note(logged steadyTime) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logged = logged
}

func (c *steadyClock) read() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	uptime := c.uptime().Milliseconds()
	if !c.running {
		c.running, c.origin = true, c.wall().UnixMilli()-c.logged.skew-uptime
	}
	c.origin = max(c.origin, c.logged.now-uptime)
	return c.origin + uptime
}

// SteadyTime is what to stamp an entry's Steady with. It takes no lock of the keyspace's.
func (ks *Keyspace) SteadyTime() int64 {
	if !ks.turns.inUse.Load() {
		return 0
	}
	return ks.steady.read()
}

// FollowSteadyTime sets this member's clock by the stamp of an entry that it applies while another leads.
// One that is not fresh, as after a restart, may be of any age. It does not start a clock.
func (ks *Keyspace) FollowSteadyTime(stamp int64, fresh bool) {
	c := &ks.steady
	c.mu.Lock()
	defer c.mu.Unlock()
	if fresh || c.running {
		c.running, c.origin = true, stamp-c.uptime().Milliseconds()
		ks.turns.inUse.Store(true) // or a new window's first entry would go by the wall clock, and its next by this one
	}
}

// LacksSteadyTime reports whether this member would have to ask the wall clock for it, if it came to lead.
func (ks *Keyspace) LacksSteadyTime() bool {
	c := &ks.steady
	c.mu.Lock()
	defer c.mu.Unlock()
	return ks.turns.inUse.Load() && !c.running
}
