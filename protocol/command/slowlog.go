package command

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

// SlowLog keeps the latest batches that took long. Timing each command of a
// pipeline would cost as much as running it.
type SlowLog struct {
	threshold atomic.Int64 // microseconds, or negative for never

	mu      sync.Mutex
	limit   int
	total   int64
	entries []SlowEntry // oldest first
}

// SlowEntry is one slow batch, and the connection that sent it.
type SlowEntry struct {
	Time, Micros  int64
	Words         []string
	Address, Name string

	id int64
}

type slowLogSettings struct {
	threshold int64
	limit     int
}

func (l *SlowLog) settings() slowLogSettings {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slowLogSettings{l.threshold.Load(), l.limit}
}

func (l *SlowLog) configure(settings slowLogSettings) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.threshold.Store(settings.threshold)
	l.limit = settings.limit
	l.keep(l.limit)
}

func (l *SlowLog) keep(n int) {
	dropped := max(0, len(l.entries)-n)
	clear(l.entries[:dropped])
	l.entries = l.entries[dropped:]
}

// IsSlow reports whether a batch that took so long belongs in the log.
func (l *SlowLog) IsSlow(took time.Duration) bool {
	threshold := l.threshold.Load()
	return threshold >= 0 && took.Microseconds() >= threshold
}

// Add records an entry, and drops the oldest if there are too many.
func (l *SlowLog) Add(entry SlowEntry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entry.id = l.total
	l.total, l.entries = l.total+1, append(l.entries, entry)
	l.keep(l.limit)
}

func (l *SlowLog) newest(n int) []SlowEntry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries[max(0, len(l.entries)-n):])
}

// Size counts the entries that are kept, and all that there have been.
func (l *SlowLog) Size() (kept int, total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries), l.total
}

// ShownWords shortens a command as Redis does. Logins and administration may
// carry secrets, so of those only the name and the keys are shown.
func (cmd *Command) ShownWords(args [][]byte) (words []string) {
	const mostWords, mostBytes = 32, 128
	nameWords, secret := 1+strings.Count(cmd.Name, "|"), cmd.Flags&(BeforeAuth|Privileged) != 0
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

func slowLogCommand() *Command {
	return &Command{Usage: "SLOWLOG subcommand...", Summary: "Reports slow commands.", Flags: WhileLoading, Subcommands: []*Command{{
		Usage: "GET [count]", Summary: "Gives the newest entries: 10, or all for -1. Commands that ran together share one.",
		Flags: Privileged, Read: slowLogGet,
	}, {
		Usage: "LEN", Summary: "Counts the entries.",
		Read: func(s *Session, _ filter.View, _ [][]byte) error {
			kept, _ := s.env.SlowLog.Size()
			s.Out.Int(int64(kept))
			return nil
		},
	}, {
		Usage: "RESET", Summary: "Drops the entries.", Flags: Privileged,
		Act: func(s *Session, _ filter.View, _ [][]byte) error {
			l := &s.env.SlowLog
			l.mu.Lock()
			defer l.mu.Unlock()
			l.keep(0)
			return s.OKUnless(nil)
		},
	}}}
}

func slowLogGet(s *Session, _ filter.View, args [][]byte) error {
	const errCount = "ERR count should be greater than or equal to -1"
	count := 10
	if len(args) > 2 {
		if err := ParseIn(&count, args[2], Interval{-1, math.MaxInt64}, errCount, errCount); err != nil {
			return err
		}
	}
	if count < 0 {
		count = math.MaxInt
	}
	entries := s.env.SlowLog.newest(count)
	s.Out.Array(len(entries))
	for _, entry := range slices.Backward(entries) {
		s.Out.Array(6)
		s.Out.Int(entry.id)
		s.Out.Int(entry.Time)
		s.Out.Int(entry.Micros)
		s.Out.Strings(entry.Words...)
		s.Out.String(entry.Address)
		s.Out.String(entry.Name)
	}
	return nil
}

// latencyCommand answers as a Redis does whose latency monitor and tracking are off.
func latencyCommand() *Command {
	noEvents := func(s *Session, _ filter.View, _ [][]byte) error {
		s.Out.Array(0)
		return nil
	}
	return &Command{
		Usage: "LATENCY subcommand...", Summary: "For monitoring tools. weir records slow commands only in `SLOWLOG`.", Flags: WhileLoading,
		Subcommands: []*Command{
			{Usage: "LATEST", Summary: "Gives an empty list.", Read: noEvents},
			{Usage: "HISTORY event", Summary: "Gives an empty list.", Read: noEvents},
			{Usage: "HISTOGRAM [name]...", Summary: "Gives an empty map.", Read: func(s *Session, _ filter.View, _ [][]byte) error {
				s.Out.Map(0)
				return nil
			}},
		},
	}
}
