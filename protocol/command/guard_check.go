package command

import (
	"errors"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/lease"
)

// checkChunk is how many items are judged before other callers get a turn.
const checkChunk = 1024

func guardCheck(s *Session, v filter.View, args [][]byte) error {
	if len(args[1]) > MaxKeySize {
		return errKeySize
	}
	caller := lease.Caller{DB: s.DB, Key: args[1], Token: args[2], Config: v.GuardConfig}
	f, items := v.Get(s.DB, args[1]), args[3:]
	caller.Folds = f.WillFold()
	var passed []bool // nil unless the filter is to be believed
	if f.Trusted() {
		passed = s.scratch(len(items))
		if err := f.Lookup(items, passed); err != nil {
			return err
		}
	}
	rejected := countFalse(passed)
	if s.Gate.exists() {
		// A mark says "absent" as a filter does, so neither counts unless the gate has been passed.
		caller.IgnoreMarks = true
		if rejected > 0 || s.env.leases.Marked(s.DB, args[1], items) {
			doubt := s.Gate.ask(v, s.DB, args[1])
			if errors.Is(doubt, ErrMustWait) {
				return doubt
			}
			caller.IgnoreMarks = doubt != nil
		}
	}
	if caller.IgnoreMarks && rejected > 0 {
		passed = nil
	}
	if passed != nil {
		f.CountLookups(len(items), rejected)
	}
	s.writeVerdicts(caller, items, passed)
	s.Tracking.ForbidCaching(args[1]) // marks and leases change with no write to the key
	return nil
}

func (s *Session) writeVerdicts(caller lease.Caller, items [][]byte, passed []bool) {
	s.Out.Array(len(items))
	var verdicts [checkChunk]lease.Verdict
	for len(items) > 0 {
		n := min(len(items), checkChunk)
		flags := min(len(passed), n)
		s.env.leases.Check(caller, items[:n], passed[:flags], verdicts[:n])
		s.Out.Bytes = appendVerdicts(s.Out.Bytes, verdicts[:n])
		items, passed = items[n:], passed[flags:]
	}
}

func countFalse(flags []bool) (n int) {
	for _, flag := range flags {
		if !flag {
			n++
		}
	}
	return n
}

const paddedReplySize = 16

type paddedReply struct {
	padded [paddedReplySize]byte
	size   int
}

var verdictReplies = func() (replies [lease.Busy + 1]paddedReply) {
	for v := range replies {
		replies[v].size = copy(replies[v].padded[:], "+"+lease.Verdict(v).String()+"\r\n")
	}
	return replies
}()

// appendVerdicts copies each reply with its padding, which the next overwrites, so it needs no branch.
func appendVerdicts(out []byte, verdicts []lease.Verdict) []byte {
	end := len(out)
	out = slices.Grow(out, paddedReplySize*len(verdicts))
	out = out[:cap(out)]
	for _, verdict := range verdicts {
		reply := &verdictReplies[verdict]
		*(*[paddedReplySize]byte)(out[end:]) = reply.padded
		end += reply.size
	}
	return out[:end]
}
