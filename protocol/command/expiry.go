package command

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/weir/weir/filter"
)

// Units of time, in milliseconds.
const (
	milliseconds = 1
	seconds      = 1000
)

func expiryCommands() []*Command {
	const conditions = " [NX|XX|GT|LT]..."
	const relative, absolute = true, false
	expire := func(usage, summary string, unit int64, isRelative bool) *Command {
		return &Command{Usage: usage + conditions, Summary: summary, Write: planExpire(unit, isRelative), Reply: replyCount}
	}
	return []*Command{
		expire("EXPIRE key seconds", "Deletes a key after some seconds.", seconds, relative),
		expire("PEXPIRE key milliseconds", "Deletes a key after some milliseconds.", milliseconds, relative),
		expire("EXPIREAT key unix-seconds", "Deletes a key at a time in seconds.", seconds, absolute),
		expire("PEXPIREAT key unix-milliseconds", "Deletes a key at a time in milliseconds.", milliseconds, absolute),
		{Usage: "TTL key", Summary: "Gives the seconds left: -1 for no expiry, -2 for no key.", Read: readDeadline(seconds, relative)},
		{Usage: "PTTL key", Summary: "Gives the milliseconds left.", Read: readDeadline(milliseconds, relative)},
		{Usage: "EXPIRETIME key", Summary: "Gives the time of expiry in seconds.", Read: readDeadline(seconds, absolute)},
		{Usage: "PEXPIRETIME key", Summary: "Gives the time of expiry in milliseconds.", Read: readDeadline(milliseconds, absolute)},
		{
			Usage: "PERSIST key", Summary: "Removes a key's expiry.", Reply: replyCount,
			Write: func(s *Session, args [][]byte) (filter.Mutation, error) {
				return &filter.Persist{Key: s.Key(args[1])}, nil
			},
		},
	}
}

func planExpire(unit int64, relative bool) writeHandler {
	return func(s *Session, args [][]byte) (filter.Mutation, error) {
		condition, err := parseCondition(args[3:])
		if err != nil {
			return nil, err
		}
		amount, err := ParseInt(args[2])
		if err != nil {
			return nil, err
		}
		if amount > s.env.mostMillis(relative)/unit || amount < math.MinInt64/unit {
			return nil, fmt.Errorf("invalid expire time in '%s' command", strings.ToLower(string(args[0])))
		}
		return &filter.Expire{Key: s.Key(args[1]), Millis: amount * unit, Relative: relative, Condition: condition}, nil
	}
}

// mostMillis is the largest time or span that gives a deadline without overflow.
func (e *Env) mostMillis(relative bool) int64 {
	if relative {
		return math.MaxInt64 - e.now().Add(time.Hour).UnixMilli() // the entry is stamped a little later
	}
	return math.MaxInt64
}

func parseCondition(rest Words) (condition filter.Condition, _ error) {
	for len(rest) > 0 {
		switch {
		case rest.Flag("nx"):
			condition |= filter.IfNone
		case rest.Flag("xx"):
			condition |= filter.IfSome
		case rest.Flag("gt"):
			condition |= filter.IfLater
		case rest.Flag("lt"):
			condition |= filter.IfEarlier
		default:
			return 0, Errorf("ERR Unsupported option %.128s", rest[0])
		}
	}
	if condition&filter.IfNone != 0 && condition != filter.IfNone {
		return 0, Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	}
	if condition&filter.IfLater != 0 && condition&filter.IfEarlier != 0 {
		return 0, Error("ERR GT and LT options at the same time are not compatible")
	}
	return condition, nil
}

func readDeadline(unit int64, relative bool) Handler {
	rounded := func(millis int64) int64 { return millis/unit + (millis%unit*2)/unit }
	return func(s *Session, v filter.View, args [][]byte) error {
		switch f := v.Get(s.DB, args[1]); {
		case f == nil:
			s.Out.Int(-2)
		case f.Deadline() == 0:
			s.Out.Int(-1)
		case relative:
			s.Out.Int(rounded(v.TimeToLive(f)))
		default:
			s.Out.Int(rounded(f.Deadline()))
		}
		return nil
	}
}
