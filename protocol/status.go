package protocol

import (
	"math"
	"strconv"
	"strings"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/lease"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/internal/glob"
	"github.com/weir/weir/protocol/resp"
)

// Problem is a reason to look at a filter.
type Problem uint8

// The problems.
const (
	// Outgrown filters hold more items than they were created for.
	Outgrown Problem = iota
	// Full filters cannot grow, and hold all that they were created for.
	Full
	Unbuilt
	HalfLoaded
	RebuildFailing
	// ProblemCount is the number of problems above.
	ProblemCount
)

func (p Problem) String() string {
	return [ProblemCount]string{"outgrown", "full", "unbuilt", "half-loaded", "rebuild-failing"}[p]
}

// FilterStatus is a copy of what an operator wants to know of a filter.
type FilterStatus struct {
	Key      filter.Key
	Settings filter.Settings
	Items    uint64
	// Capacity is what fits now, and Settings.Capacity what the filter was created for.
	Capacity           uint64
	Memory             int64
	EstimatedErrorRate float64
	Lookups, Rejected  uint64
	Trusted            bool
	Problems           [ProblemCount]bool
	// Rebuilt is the last rebuild that succeeded, or zero.
	Rebuilt filter.Rebuilt
	Job     rebuild.Status
}

// DisplayName is a key's name as it stands if it is plain text, and otherwise quoted. No two names look alike.
func DisplayName(name string) string {
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 || strings.Contains(name, " ") {
		return quoted
	}
	return name
}

// glance leaves out the estimated error rate, which costs ten times as much as the rest.
func (s *Server) glance(f *filter.Filter) FilterStatus {
	status := FilterStatus{Key: f.Key(), Settings: f.Settings(), Items: f.Count(), Capacity: f.Capacity(), Memory: f.Memory()}
	status.Lookups, status.Rejected = f.Lookups()
	status.Trusted = f.Trusted()
	status.Rebuilt, _ = f.Rebuilt()
	status.Job = s.Rebuilds.Status(status.Key)
	grows := status.Settings.Expansion > 0
	status.Problems = [ProblemCount]bool{
		Outgrown:       grows && status.Items > status.Settings.Capacity,
		Full:           !grows && status.Items >= status.Settings.Capacity,
		Unbuilt:        f.State() == filter.Unbuilt,
		HalfLoaded:     f.State() == filter.Loading,
		RebuildFailing: status.Job.LastError != "",
	}
	return status
}

func (s *Server) filterStatus(f *filter.Filter) FilterStatus {
	status := s.glance(f)
	if status.EstimatedErrorRate = f.EstimatedErrorRate(); f.State() == filter.Unbuilt {
		status.EstimatedErrorRate = 1 // it answers "maybe" to all
	}
	return status
}

// GuardStats are the figures of GUARD.INFO.
func (s *Server) GuardStats(key filter.Key) lease.Stats {
	return s.leases.Stats(key.DB, []byte(key.Name))
}

func filterStatusCommand() *command {
	return &command{
		usage:   "WEIR.STATUS cursor [MATCH pattern] [COUNT count] [FLAGGED]",
		summary: "Describes the database's filters, up to 256 at a time, with a cursor as in `SCAN`.", alone: statusPage,
	}
}

func statusPage(c *client, args [][]byte) error {
	const pageSize = 256
	cursor, err := strconv.ParseUint(string(args[1]), 10, 64)
	if err != nil {
		return replyError("ERR invalid cursor")
	}
	pattern, count, value, onlyFlagged := []byte("*"), pageSize, []byte(nil), false
	for rest := options(args[2:]); err == nil && len(rest) > 0; {
		switch {
		case rest.valued("count", &value):
			err = parseIn(&count, value, interval{1, math.MaxInt64}, errNotInteger, errSyntax)
		case rest.flag("flagged"):
			onlyFlagged = true
		case !rest.valued("match", &pattern):
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	if len(pattern) > maxPatternSize {
		return errPatternSize
	}
	if err := c.confirm(); err != nil {
		return err
	}
	matcher := glob.New(string(pattern))
	page, next := c.server.statuses(c.db, cursor, min(count, pageSize), func(f *filter.Filter) bool {
		return matcher.Match(f.Key().Name) && (!onlyFlagged || c.server.glance(f).Problems != [ProblemCount]bool{})
	})
	if err := matcher.Err(); err != nil {
		return err
	}
	c.out.Array(2)
	c.out.String(strconv.FormatUint(next, 10))
	c.out.Array(len(page))
	for _, status := range page {
		c.writeFilterStatus(status)
	}
	return nil
}

func (s *Server) statuses(db uint8, cursor uint64, count int, wanted func(*filter.Filter) bool) (page []FilterStatus, next uint64) {
	s.Keyspace.Read(func(v filter.View) {
		filters, after := v.Scan(db, cursor, count)
		for f := range filters {
			if wanted(f) {
				page = append(page, s.filterStatus(f))
			}
		}
		next = after
	})
	return page, next
}

func (c *client) writeFilterStatus(s FilterStatus) {
	var problems []string
	for problem, has := range s.Problems {
		if has {
			problems = append(problems, Problem(problem).String())
		}
	}
	c.out.Fields(
		resp.Field{Name: "name", Value: s.Key.Name},
		resp.Field{Name: "kind", Value: s.Settings.Kind.String()},
		resp.Field{Name: "items", Value: s.Items},
		resp.Field{Name: "capacity", Value: s.Capacity},
		resp.Field{Name: "initial_capacity", Value: s.Settings.Capacity},
		resp.Field{Name: "memory", Value: s.Memory},
		resp.Field{Name: "error_rate", Value: s.Settings.ErrorRate},
		resp.Field{Name: "estimated_error_rate", Value: s.EstimatedErrorRate},
		resp.Field{Name: "lookups", Value: s.Lookups},
		resp.Field{Name: "rejected", Value: s.Rejected},
		resp.Field{Name: "rebuilt_at_ms", Value: s.Rebuilt.Time},
		resp.Field{Name: "rebuilding", Value: s.Job.Running},
		resp.Field{Name: "rebuild_items", Value: s.Job.Items},
		resp.Field{Name: "rebuild_error", Value: s.Job.LastError},
		resp.Field{Name: "problems", Value: func() { c.out.Strings(problems...) }},
	)
}
