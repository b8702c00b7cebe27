package protocol

import (
	"context"
	"math"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/lease"
	"github.com/weir/weir/protocol/resp"
)

func guardCommands() []*command {
	return []*command{{
		usage:   "GUARD.CHECK key token item...",
		summary: "Says what to do about each item that a cache lacks: `absent`, `load`, `wait` or `busy`.",
		flags:   privileged, read: guardCheck, hedge: guardHedge,
	}, {
		usage:   "GUARD.DONE key token <FOUND|MISSING|FAILED> item...",
		summary: "Ends the token's leases on the items, and counts those that it still held. `MISSING` leaves marks.",
		flags:   privileged | nodeLocal, read: guardDone,
	}, {
		usage:   "GUARD.WAIT key timeout-ms item...",
		summary: "Answers 1 once the leases now open on the items have ended, or 0 on timeout.",
		alone:   guardWait,
	}, {
		usage:   "GUARD.TRUST key",
		summary: "Declares that the filter holds every id that exists, so that `GUARD.CHECK` believes it.",
		write: func(c *client, args [][]byte) (filter.Mutation, error) {
			return &filter.Trust{Key: c.key(args[1])}, nil
		},
		reply: replyOK,
	}, {
		usage:   "GUARD.CONFIG key [MISSING-TTL ms] [LEASE ms] [MAX-LOADS n]",
		summary: "Sets how long marks and leases last, and how many tokens may hold leases at once.",
		write:   guardConfig, reply: replyOK,
	}, {
		usage:   "GUARD.INFO key",
		summary: "Gives a key's trust, settings, verdict counts and observed false-positive rate.",
		flags:   nodeLocal, read: guardInfo,
	}}
}

// docs/guard.md states these.
var (
	missingTTLs = interval{0, (24 * time.Hour).Milliseconds()}
	leaseTimes  = interval{1, time.Hour.Milliseconds()}
	loadLimits  = interval{1, math.MaxInt32}
	// A connection is not read while it waits, so this is how long it can outlive its client.
	waitTimes = interval{0, time.Minute.Milliseconds()}
)

func parseMillis(field *time.Duration, arg []byte, name string, within interval) error {
	var millis int64
	err := parseIn(&millis, arg, within, errNotInteger, replyError("ERR "+name+" must be in the range %s"))
	*field = time.Duration(millis) * time.Millisecond
	return err
}

func guardDone(c *client, v filter.View, args [][]byte) error {
	missing := is(args[3], "missing")
	if !missing && !is(args[3], "found") && !is(args[3], "failed") {
		return replyError("ERR the outcome must be FOUND, MISSING or FAILED")
	}
	caller := lease.Caller{DB: c.db, Key: args[1], Token: args[2], Config: v.GuardConfig}
	c.out.Int(int64(c.server.leases.Done(caller, args[4:], missing)))
	c.forbidCaching(args[1])
	return nil
}

func guardWait(c *client, args [][]byte) error {
	var timeout time.Duration
	if err := parseMillis(&timeout, args[2], "the timeout", waitTimes); err != nil {
		return err
	}
	endings := c.server.leases.Endings(c.db, args[1], args[3:])
	if c.flush(); c.closing {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.server.ctx, timeout)
	defer cancel()
	for _, ended := range endings {
		select {
		case <-ended:
		case <-ctx.Done():
			c.out.Int(0)
			return nil
		}
	}
	c.out.Int(1)
	return nil
}

func guardConfig(c *client, args [][]byte) (_ filter.Mutation, err error) {
	config := filter.GuardConfig{MissingTTL: filter.Unchanged, Lease: filter.Unchanged, MaxLoads: filter.Unchanged}
	for rest := options(args[2:]); len(rest) > 0 && err == nil; {
		switch value := []byte(nil); {
		case rest.valued("missing-ttl", &value):
			err = parseMillis(&config.MissingTTL, value, "MISSING-TTL", missingTTLs)
		case rest.valued("lease", &value):
			err = parseMillis(&config.Lease, value, "LEASE", leaseTimes)
		case rest.valued("max-loads", &value):
			err = parseIn(&config.MaxLoads, value, loadLimits, errNotInteger, "ERR MAX-LOADS must be in the range %s")
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return nil, err
	}
	return &filter.ConfigureGuard{Key: c.key(args[1]), Config: config}, nil
}

func guardInfo(c *client, v filter.View, args [][]byte) error {
	config, stats, trusted := v.GuardConfig(c.key(args[1])), c.server.leases.Stats(c.db, args[1]), 0
	if v.Get(c.db, args[1]).Trusted() {
		trusted = 1
	}
	fields := []resp.Field{
		{Name: "trusted", Value: trusted},
		{Name: "missing-ttl", Value: config.MissingTTL.Milliseconds()},
		{Name: "lease", Value: config.Lease.Milliseconds()},
		{Name: "max-loads", Value: config.MaxLoads},
	}
	for verdict, count := range stats.Verdicts {
		fields = append(fields, resp.Field{Name: lease.Verdict(verdict).String(), Value: count})
	}
	c.out.Fields(append(fields, []resp.Field{
		{Name: "marks", Value: stats.Marks},
		{Name: "leases", Value: stats.Leases},
		{Name: "loads", Value: stats.Loads},
		{Name: "false-positive-rate", Value: stats.FalsePositiveRate()},
	}...)...)
	c.forbidCaching(args[1])
	return nil
}

// forbidCaching follows a reply with its own invalidation, if the client may
// be keeping it. Marks and leases change with no write to the key.
func (c *client) forbidCaching(key []byte) {
	if t := &c.tracking; t.on && (!t.optIn || t.marked) && (!t.optOut || !t.marked) {
		message := invalidation()
		message.Strings(string(key))
		c.push(message.Bytes)
	}
}
