package protocol

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
)

// slowLog keeps the latest batches that took long. Timing each command of a
// pipeline would cost as much as running it.
type slowLog struct {
	threshold atomic.Int64 // microseconds, or negative for never

	mu      sync.Mutex
	limit   int
	total   int64
	entries []slowEntry // oldest first
}

type slowEntry struct {
	id, time, micros int64
	words            []string
	address, name    string
}

type slowLogSettings struct {
	threshold int64
	limit     int
}

func (l *slowLog) settings() slowLogSettings {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slowLogSettings{l.threshold.Load(), l.limit}
}

func (l *slowLog) configure(settings slowLogSettings) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.threshold.Store(settings.threshold)
	l.limit = settings.limit
	l.keep(l.limit)
}

func (l *slowLog) keep(n int) {
	dropped := max(0, len(l.entries)-n)
	clear(l.entries[:dropped])
	l.entries = l.entries[dropped:]
}

func (l *slowLog) add(entry slowEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.id = l.total
	l.total, l.entries = l.total+1, append(l.entries, entry)
	l.keep(l.limit)
}

func (l *slowLog) newest(n int) []slowEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries[max(0, len(l.entries)-n):])
}

func (l *slowLog) size() (kept int, total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries), l.total
}

// finished notes that steps ran from an uptime until now.
func (c *client) finished(steps []step, began time.Duration) {
	c.activity.last = c.server.uptime()
	micros := (c.activity.last - began).Microseconds()
	if threshold := c.server.slowLog.threshold.Load(); threshold < 0 || micros < threshold {
		return
	}
	if words := batchWords(steps); words != nil {
		c.server.slowLog.add(slowEntry{time: time.Now().Unix(), micros: micros, words: words, address: c.address(), name: c.labels.name})
	}
}

// batchWords shows a batch by its longest command.
func batchWords(steps []step) []string {
	var longest step
	others := -1
	for _, s := range steps {
		if s.command == nil {
			continue
		}
		if others++; s.merged {
			others += len(s.args) - 3
			s.args = s.args[:3]
		}
		if len(s.args) > len(longest.args) {
			longest = s
		}
	}
	if longest.command == nil {
		return nil
	}
	words := longest.command.shownWords(longest.args)
	if others > 0 {
		words = append(words, fmt.Sprintf("... (%d more commands)", others))
	}
	return words
}

// shownWords shortens a command as Redis does. Logins and administration may
// carry secrets, so of those only the name and the keys are shown.
func (cmd *command) shownWords(args [][]byte) (words []string) {
	const mostWords, mostBytes = 32, 128
	nameWords, secret := 1+strings.Count(cmd.name, "|"), cmd.flags&(beforeAuth|privileged) != 0
	for i, arg := range args {
		switch {
		case i == mostWords-1 && len(args) > mostWords:
			return append(words, fmt.Sprintf("... (%d more arguments)", len(args)-i))
		case secret && i >= nameWords && i != cmd.firstKey:
			words = append(words, "(redacted)")
		case len(arg) > mostBytes:
			words = append(words, fmt.Sprintf("%s... (%d more bytes)", arg[:mostBytes], len(arg)-mostBytes))
		default:
			words = append(words, string(arg))
		}
	}
	return words
}

func slowLogCommand() *command {
	return &command{usage: "SLOWLOG subcommand...", summary: "Reports slow commands.", flags: whileLoading, subcommands: []*command{{
		usage: "GET [count]", summary: "Gives the newest entries: 10, or all for -1. Commands that ran together share one.",
		flags: privileged, read: slowLogGet,
	}, {
		usage: "LEN", summary: "Counts the entries.",
		read: func(c *client, _ filter.View, _ [][]byte) error {
			kept, _ := c.server.slowLog.size()
			c.out.Int(int64(kept))
			return nil
		},
	}, {
		usage: "RESET", summary: "Drops the entries.", flags: privileged,
		read: func(c *client, _ filter.View, _ [][]byte) error {
			l := &c.server.slowLog
			l.mu.Lock()
			defer l.mu.Unlock()
			l.keep(0)
			return c.okUnless(nil)
		},
	}}}
}

func slowLogGet(c *client, _ filter.View, args [][]byte) error {
	const errCount = "ERR count should be greater than or equal to -1"
	count := 10
	if len(args) > 2 {
		if err := parseIn(&count, args[2], interval{-1, math.MaxInt64}, errCount, errCount); err != nil {
			return err
		}
	}
	if count < 0 {
		count = math.MaxInt
	}
	entries := c.server.slowLog.newest(count)
	c.out.Array(len(entries))
	for _, entry := range slices.Backward(entries) {
		c.out.Array(6)
		c.out.Int(entry.id)
		c.out.Int(entry.time)
		c.out.Int(entry.micros)
		c.out.Strings(entry.words...)
		c.out.String(entry.address)
		c.out.String(entry.name)
	}
	return nil
}

// latencyCommand answers as a Redis does whose latency monitor and tracking are off.
func latencyCommand() *command {
	noEvents := func(c *client, _ filter.View, _ [][]byte) error {
		c.out.Array(0)
		return nil
	}
	return &command{
		usage: "LATENCY subcommand...", summary: "For monitoring tools. weir records slow commands only in `SLOWLOG`.", flags: whileLoading,
		subcommands: []*command{
			{usage: "LATEST", summary: "Gives an empty list.", read: noEvents},
			{usage: "HISTORY event", summary: "Gives an empty list.", read: noEvents},
			{usage: "HISTOGRAM [name]...", summary: "Gives an empty map.", read: func(c *client, _ filter.View, _ [][]byte) error {
				c.out.Map(0)
				return nil
			}},
		},
	}
}
