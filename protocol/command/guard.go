package command

import (
	"context"
	"math"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/lease"
	"github.com/weir/weir/protocol/resp"
)

func guardCommands() []*Command {
	return []*Command{{
		Usage:   "GUARD.CHECK key token item...",
		Summary: "Says [what to do](guard.md) about each item that a cache lacks: `absent`, `load`, `wait` or `busy`.",
		Flags:   Privileged | LooksUp, Act: guardCheck,
	}, {
		Usage:   "GUARD.DONE key token <FOUND|MISSING|FAILED> item...",
		Summary: "Ends the token's leases on the items, and counts those that it still held. `MISSING` leaves marks.",
		Flags:   Privileged | nodeLocal, Act: guardDone,
	}, {
		Usage:   "GUARD.WAIT key timeout-ms item...",
		Summary: "Answers 1 once the leases now open on the items have ended, or 0 on timeout.",
		Alone:   guardWait,
	}, {
		Usage:   "GUARD.TRUST key",
		Summary: "Declares that the filter holds every id that exists, so that `GUARD.CHECK` believes it.",
		Write: func(s *Session, args [][]byte) (filter.Mutation, error) {
			return &filter.Trust{Key: s.Key(args[1])}, nil
		},
		Reply: replyOK,
	}, {
		Usage:   "GUARD.DISTRUST key",
		Summary: "Withdraws that trust, until the next `GUARD.TRUST` or rebuild.",
		Write: func(s *Session, args [][]byte) (filter.Mutation, error) {
			return &filter.Distrust{Key: s.Key(args[1])}, nil
		},
		Reply: replyOK,
	}, {
		Usage:   "GUARD.CONFIG key [MISSING-TTL ms] [LEASE ms] [MAX-LOADS n] [AUDIT n]",
		Summary: "Sets how long marks and leases last, how many tokens may hold leases at once, and how often a rejection is audited.",
		Write:   guardConfig, Reply: replyOK,
	}, {
		Usage:   "GUARD.INFO key",
		Summary: "Gives a key's trust, settings, verdict counts, missed rows and observed false-positive rate.",
		Flags:   nodeLocal, Read: guardInfo,
	}}
}

// docs/guard.md states these.
var (
	missingTTLs = Interval{0, (24 * time.Hour).Milliseconds()}
	leaseTimes  = Interval{1, time.Hour.Milliseconds()}
	loadLimits  = Interval{1, math.MaxInt32}
	auditRates  = Interval{0, math.MaxInt32}
	// A connection is not read while it waits, so this is how long it can outlive its client.
	waitTimes = Interval{0, time.Minute.Milliseconds()}
)

func parseMillis(field *time.Duration, arg []byte, name string, within Interval) error {
	var millis int64
	err := ParseIn(&millis, arg, within, errNotInteger, Error("ERR "+name+" must be in the range %s"))
	*field = time.Duration(millis) * time.Millisecond
	return err
}

func guardDone(s *Session, v filter.View, args [][]byte) error {
	caller := lease.Caller{DB: s.DB, Key: args[1], Token: args[2], Config: v.GuardConfig}
	var held int
	switch outcome, items := args[3], args[4:]; {
	case Is(outcome, "found"):
		held = s.reportFound(v, caller, items)
	case Is(outcome, "missing"), Is(outcome, "failed"):
		held = s.env.leases.Done(caller, items, Is(outcome, "missing"))
	default:
		return Error("ERR the outcome must be FOUND, MISSING or FAILED")
	}
	s.Out.Int(int64(held))
	s.Tracking.ForbidCaching(args[1])
	return nil
}

func guardWait(s *Session, args [][]byte) error {
	var timeout time.Duration
	if err := parseMillis(&timeout, args[2], "the timeout", waitTimes); err != nil {
		return err
	}
	endings := s.env.leases.Endings(s.DB, args[1], args[3:])
	if !s.Connection.Flush() {
		return nil
	}
	ctx, cancel := context.WithTimeout(s.env.ctx, timeout)
	defer cancel()
	for _, ended := range endings {
		select {
		case <-ended:
		case <-ctx.Done():
			s.Out.Int(0)
			return nil
		}
	}
	s.Out.Int(1)
	return nil
}

func guardConfig(s *Session, args [][]byte) (_ filter.Mutation, err error) {
	config := filter.GuardConfig{MissingTTL: filter.Unchanged, Lease: filter.Unchanged, MaxLoads: filter.Unchanged, Audit: filter.Unchanged}
	for rest := Words(args[2:]); len(rest) > 0 && err == nil; {
		switch value := []byte(nil); {
		case rest.Valued("missing-ttl", &value):
			err = parseMillis(&config.MissingTTL, value, "MISSING-TTL", missingTTLs)
		case rest.Valued("lease", &value):
			err = parseMillis(&config.Lease, value, "LEASE", leaseTimes)
		case rest.Valued("max-loads", &value):
			err = ParseIn(&config.MaxLoads, value, loadLimits, errNotInteger, "ERR MAX-LOADS must be in the range %s")
		case rest.Valued("audit", &value):
			err = ParseIn(&config.Audit, value, auditRates, errNotInteger, "ERR AUDIT must be in the range %s")
		default:
			err = ErrSyntax
		}
	}
	if err != nil {
		return nil, err
	}
	return &filter.ConfigureGuard{Key: s.Key(args[1]), Config: config}, nil
}

func guardInfo(s *Session, v filter.View, args [][]byte) error {
	config, stats, trusted := v.GuardConfig(s.Key(args[1])), s.env.leases.Stats(s.DB, args[1]), 0
	if v.Get(s.DB, args[1]).Trusted() {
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
	s.Out.Fields(append(fields, []resp.Field{
		{Name: "marks", Value: stats.Marks},
		{Name: "leases", Value: stats.Leases},
		{Name: "loads", Value: stats.Loads},
		{Name: "false-positive-rate", Value: stats.FalsePositiveRate()},
		{Name: "audit", Value: config.Audit},
		{Name: "missed", Value: stats.Missed},
	}...)...)
	s.Tracking.ForbidCaching(args[1])
	return nil
}
