package command

import (
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/group"
)

func replicationCommands() []*Command {
	return []*Command{{
		Usage: "ROLE", Alone: role,
		Summary: "Says `master` on a lone server or a leader, with the members that answer, and `slave` on any other member. Offsets count log entries.",
	}, {
		Usage: "WAIT numreplicas timeout-ms", Alone: wait,
		Summary: "Waits until so many other members have every write that this node has acknowledged, and counts those that do. A lone server has none.",
	}}
}

func role(s *Session, _ [][]byte) error {
	if s.env.Group == nil {
		s.writeList("master", s.env.Keyspace.Index(), func() { s.Out.Array(0) })
		return nil
	}
	s.Connection.Flush()
	others, me := s.env.Group.Members(s.env.ctx), s.env.Group.Status()
	others = slices.DeleteFunc(others, func(m group.MemberStatus) bool { return m.ID == me.ID || m.Endpoint == "" })
	if me.Role == "leader" {
		var replicas []any
		for _, m := range others {
			host, port := cluster.Node{Address: m.Endpoint}.HostPort()
			replicas = append(replicas, func() { s.Out.Strings(host, strconv.Itoa(port), strconv.FormatUint(m.Applied, 10)) })
		}
		s.writeList("master", me.Applied, func() { s.writeList(replicas...) })
		return nil
	}
	host, port, link := "", 0, "connect"
	if i := slices.IndexFunc(others, func(m group.MemberStatus) bool { return m.Role == "leader" }); i >= 0 {
		host, port = cluster.Node{Address: others[i].Endpoint}.HostPort()
		link = "sync"
	}
	if me.Current {
		link = "connected"
	}
	s.writeList("slave", host, port, link, me.Applied)
	return nil
}

// The members are asked again after a pause, which doubles between these.
const (
	firstWaitPause = 2 * time.Millisecond
	lastWaitPause  = 250 * time.Millisecond
)

func wait(s *Session, args [][]byte) error {
	wanted, err := ParseInt(args[1])
	if err != nil {
		return errNotInteger
	}
	var millis int64
	err = ParseIn(&millis, args[2], Interval{0, math.MaxInt64}, "ERR timeout is not an integer or out of range", "ERR timeout is negative")
	if err != nil || !s.Connection.Flush() {
		return err
	}
	ctx, cancel := s.env.ctx, func() {}
	if millis > 0 {
		ctx, cancel = context.WithTimeout(ctx, time.Duration(min(millis, math.MaxInt64/int64(time.Millisecond)))*time.Millisecond)
	}
	defer cancel()
	s.Out.Value(s.awaitReplicas(ctx, wanted))
	return nil
}

// awaitReplicas counts the other members that have all that this node has applied, until they are enough or ctx ends.
func (s *Session) awaitReplicas(ctx context.Context, wanted int64) (count int) {
	var me group.MemberStatus
	if s.env.Group != nil {
		_ = s.Confirm() // so that its position includes the write that it has just acknowledged
		me = s.env.Group.Status()
		count = me.Voters / 2 // A majority stored each write before it applied, and this node is at most one of them.
	}
	for pause := firstWaitPause; int64(count) < wanted && ctx.Err() == nil && !s.Connection.HungUp(); pause = min(2*pause, lastWaitPause) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return count
		}
		if s.env.Group != nil {
			ready := slices.DeleteFunc(s.env.Group.Members(ctx), func(m group.MemberStatus) bool {
				return m.ID == me.ID || !m.Reachable || m.Applied < me.Applied
			})
			count = max(count, len(ready))
		}
	}
	return count
}
