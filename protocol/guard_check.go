package protocol

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/lease"
)

// checkChunk is how many items are judged before other callers get a turn.
const checkChunk = 1024

func guardCheck(c *client, v filter.View, args [][]byte) error { return c.judge(v, args, false) }

// In doubt no filter is trusted and no mark believed, so nothing is absent.
var guardHedge = &hedge{
	suffices: func(c *client, v filter.View, args [][]byte) bool {
		f, items := v.Get(c.db, args[1]), args[3:]
		return (!f.Trusted() || c.holdsAll(f, items)) && !c.server.leases.Marked(c.db, args[1], items)
	},
	answer: func(c *client, v filter.View, args [][]byte) error { return c.judge(v, args, true) },
}

func (c *client) judge(v filter.View, args [][]byte, doubtful bool) error {
	if len(args[1]) > maxKeySize {
		return errKeySize
	}
	caller := lease.Caller{DB: c.db, Key: args[1], Token: args[2], Config: v.GuardConfig, Doubtful: doubtful}
	f, items := v.Get(c.db, args[1]), args[3:]
	var passed []bool
	if f.Trusted() {
		passed = c.flags(len(items))
		if err := f.Lookup(items, passed); err != nil {
			return err
		}
		if rejected := countFalse(passed); doubtful && rejected > 0 {
			passed = nil
		} else {
			f.CountLookups(len(items), rejected)
		}
	}
	c.out.Array(len(items))
	var verdicts [checkChunk]lease.Verdict
	for len(items) > 0 {
		n := min(len(items), checkChunk)
		flags := min(len(passed), n)
		c.server.leases.Check(caller, items[:n], passed[:flags], verdicts[:n])
		c.out.Bytes = appendVerdicts(c.out.Bytes, verdicts[:n])
		items, passed = items[n:], passed[flags:]
	}
	c.forbidCaching(args[1])
	return nil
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
