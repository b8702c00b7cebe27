//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/weir/weir/bench/load"
)

// These are the scripts that Java applications send most.
const (
	addScript    = "return redis.call('BF.ADD', KEYS[1], ARGV[1])"
	existsScript = "if redis.call('EXISTS', KEYS[1]) < 1 then return -1 end return redis.call('BF.EXISTS', KEYS[1], ARGV[1])"
	expireScript = "redis.call('BF.MADD', KEYS[1], unpack(ARGV, 2)) return redis.call('EXPIRE', KEYS[1], ARGV[1])"
)

func scriptRows(small, large filter) []*row {
	tens := shape{items: 10, pipeline: 1, connections: unpipelined.connections}
	return []*row{
		{
			name: fmt.Sprintf("`EVALSHA` of `EXISTS` and `BF.EXISTS`%s, %s", unpipelined, small),
			work: scriptedLookups{lookups{"BF.EXISTS", unpipelined, small}}, floor: times(1),
		},
		writeRow("`EVALSHA` of `BF.ADD`", unpipelined, large, scriptedAdds{addScript, "", unpipelined, large}, 1),
		writeRow("`EVALSHA` of `BF.MADD` and `EXPIRE`", tens, large, scriptedAdds{expireScript, "3600", tens, large}, 1),
	}
}

// scripted loads a script, and makes a command call it with the filter's key, some arguments and the items.
func (s *subject) scripted(ctx context.Context, c load.Command, source string, f filter, arguments string) (load.Command, error) {
	sha, err := s.Do(ctx, "SCRIPT", "LOAD", source).Text()
	c.Words = fmt.Sprintf("EVALSHA %s 1 %s %s", sha, f.key, arguments)
	return c, err
}

// scriptedLookups are lookups through existsScript.
type scriptedLookups struct{ lookups }

func (l scriptedLookups) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	command, err := s.scripted(ctx, l.filter.command(l.command, 1, 0, 2*l.filter.items), existsScript, l.filter, "")
	if err != nil {
		return sample{}, err
	}
	return s.drive(ctx, l.shape.workload(s.duration, command), 0.5)
}

// scriptedAdds are adds through a script that answers 1.
type scriptedAdds struct {
	source, arguments string
	shape             shape
	filter            filter
}

func (a scriptedAdds) prepare(ctx context.Context, s *subject) error {
	if err := s.fill(ctx, a.filter, 0); err != nil {
		return err
	}
	return warmUp(ctx, a, s)
}

func (a scriptedAdds) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	from, ids := s.share(a.filter.items, number)
	command, err := s.scripted(ctx, inOrder(a.filter.command("BF.MADD", a.shape.items, from, ids)), a.source, a.filter, a.arguments)
	if err != nil {
		return sample{}, err
	}
	return s.drive(ctx, a.shape.workload(s.duration, command), 1/float64(a.shape.items))
}
