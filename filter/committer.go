package filter

import (
	"sync"
	"time"
)

// A committer gives entries their time, and passes them to the log or the group.
type committer struct {
	appender Appender
	member   uint64 // this node's id in its group, or 0 on a lone server
	clock    func() time.Time

	mu       sync.Mutex
	inFlight int   // entries that have their time, and have yet to apply or fail
	since    int64 // no entry in flight is older
}

func (c *committer) inGroup() bool { return c.member != 0 }

func (c *committer) level() Level {
	if !c.inGroup() {
		return NewestLevel
	}
	return c.appender.(GroupAppender).Level()
}

func (c *committer) commit(entry *Entry, observe func(*Tx)) error {
	if entry.Level() > ReleasedLevel {
		if err := entry.CheckLevel(c.level()); err != nil {
			return err
		}
	}
	entry.Time = c.begin()
	defer c.end()
	return c.appender.Append(entry, observe)
}

func (c *committer) begin() (now int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now = c.clock().UnixMilli()
	if c.inFlight == 0 {
		c.since = now
	}
	c.inFlight++
	return now
}

func (c *committer) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight--
}

// expiredUpTo is the latest deadline, up to now, that no entry can still put off.
// A reader that went by the clock alone could see a filter vanish and come back:
//
//  1. A Persist gets a time just before the filter's deadline, and waits for the disk.
//  2. The deadline passes, and the reader finds no filter.
//  3. The Persist applies at its own time, and saves the filter.
//
// In a group such an entry may be on any member, so only the log expires a filter.
func (c *committer) expiredUpTo(now int64) int64 {
	if c.inGroup() {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.inFlight > 0 {
		return min(now, c.since)
	}
	return now
}
