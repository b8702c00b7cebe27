package protocol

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

func expiryCommands() []*command {
	const conditions = " [NX|XX|GT|LT]..."
	const relative, absolute = true, false
	expire := func(usage, summary string, unit int64, isRelative bool) *command {
		return &command{usage: usage + conditions, summary: summary, write: planExpire(unit, isRelative), reply: replyCount}
	}
	return []*command{
		expire("EXPIRE key seconds", "Deletes a key after some seconds.", seconds, relative),
		expire("PEXPIRE key milliseconds", "Deletes a key after some milliseconds.", milliseconds, relative),
		expire("EXPIREAT key unix-seconds", "Deletes a key at a time in seconds.", seconds, absolute),
		expire("PEXPIREAT key unix-milliseconds", "Deletes a key at a time in milliseconds.", milliseconds, absolute),
		{usage: "TTL key", summary: "Gives the seconds left: -1 for no expiry, -2 for no key.", read: readDeadline(seconds, relative)},
		{usage: "PTTL key", summary: "Gives the milliseconds left.", read: readDeadline(milliseconds, relative)},
		{usage: "EXPIRETIME key", summary: "Gives the time of expiry in seconds.", read: readDeadline(seconds, absolute)},
		{usage: "PEXPIRETIME key", summary: "Gives the time of expiry in milliseconds.", read: readDeadline(milliseconds, absolute)},
		{
			usage: "PERSIST key", summary: "Removes a key's expiry.", reply: replyCount,
			write: func(c *client, args [][]byte) (filter.Mutation, error) {
				return &filter.Persist{Key: c.key(args[1])}, nil
			},
		},
	}
}

func planExpire(unit int64, relative bool) writeHandler {
	return func(c *client, args [][]byte) (filter.Mutation, error) {
		condition, err := parseCondition(args[3:])
		if err != nil {
			return nil, err
		}
		amount, err := parseInt(args[2])
		if err != nil {
			return nil, err
		}
		most := int64(math.MaxInt64)
		if relative {
			most -= time.Now().Add(time.Hour).UnixMilli() // the entry is stamped a little later
		}
		if amount > most/unit || amount < math.MinInt64/unit {
			return nil, fmt.Errorf("invalid expire time in '%s' command", strings.ToLower(string(args[0])))
		}
		return &filter.Expire{Key: c.key(args[1]), Millis: amount * unit, Relative: relative, Condition: condition}, nil
	}
}

func parseCondition(rest options) (condition filter.Condition, _ error) {
	for len(rest) > 0 {
		switch {
		case rest.flag("nx"):
			condition |= filter.IfNone
		case rest.flag("xx"):
			condition |= filter.IfSome
		case rest.flag("gt"):
			condition |= filter.IfLater
		case rest.flag("lt"):
			condition |= filter.IfEarlier
		default:
			return 0, replyErrorf("ERR Unsupported option %.128s", rest[0])
		}
	}
	if condition&filter.IfNone != 0 && condition != filter.IfNone {
		return 0, replyError("ERR NX and XX, GT or LT options at the same time are not compatible")
	}
	if condition&filter.IfLater != 0 && condition&filter.IfEarlier != 0 {
		return 0, replyError("ERR GT and LT options at the same time are not compatible")
	}
	return condition, nil
}

func readDeadline(unit int64, relative bool) readHandler {
	rounded := func(millis int64) int64 { return millis/unit + (millis%unit*2)/unit }
	return func(c *client, v filter.View, args [][]byte) error {
		switch f := v.Get(c.db, args[1]); {
		case f == nil:
			c.out.Int(-2)
		case f.Deadline() == 0:
			c.out.Int(-1)
		case relative:
			c.out.Int(rounded(v.TimeToLive(f)))
		default:
			c.out.Int(rounded(f.Deadline()))
		}
		return nil
	}
}
