package command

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
	RebuildOverdue
	// MissedItems filters replaced one that lacked items of its source, so some writer skips its adds.
	MissedItems
	// SourcesDiffer filters are declared with different sources by the members of a group.
	SourcesDiffer
	// InDoubt filters follow a table, and answer "maybe" as they may lack some of its rows.
	InDoubt
	// ProblemCount is the number of problems above.
	ProblemCount
)

func (p Problem) String() string {
	return [ProblemCount]string{
		"outgrown", "full", "unbuilt", "half-loaded", "rebuild-failing", "rebuild-overdue", "missed-items", "sources-differ", "in-doubt",
	}[p]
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
	Rebuilt  filter.Rebuilt
	Job      rebuild.Status
	Followed bool
	Doubt    Doubt
}

// DisplayName is a key's name as it stands if it is plain text, and otherwise quoted. No two names look alike.
func DisplayName(name string) string {
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 || strings.Contains(name, " ") {
		return quoted
	}
	return name
}

// glance leaves out the estimated error rate, which costs ten times as much as the rest.
func (e *Env) glance(f *filter.Filter) FilterStatus {
	status := FilterStatus{Key: f.Key(), Settings: f.Settings(), Items: f.Count(), Capacity: f.Capacity(), Memory: f.Memory()}
	status.Lookups, status.Rejected = f.Lookups()
	status.Trusted = f.Trusted()
	status.Rebuilt, _ = f.Rebuilt()
	status.Job = e.Rebuilds.Status(status.Key)
	_, status.Followed = e.Keyspace.Following().Keys()[status.Key]
	if status.Followed {
		status.Doubt = e.SourceGate.Doubt(status.Key)
	}
	grows, expected := status.Settings.Expansion > 0, status.Settings.Capacity
	if status.Settings.Window != 0 {
		expected += expected / 4 // it keeps items for up to a quarter longer
	}
	status.Problems = [ProblemCount]bool{
		Outgrown:       grows && status.Items > expected,
		Full:           !grows && status.Items >= status.Settings.Capacity,
		Unbuilt:        f.State() == filter.Unbuilt,
		HalfLoaded:     f.State() == filter.Loading,
		RebuildFailing: status.Job.LastError != "",
		RebuildOverdue: status.Job.Overdue,
		MissedItems:    status.Rebuilt.Missed > 0,
		SourcesDiffer:  status.Job.Disputed,
		InDoubt:        status.Doubt.Reason != "",
	}
	return status
}

func (e *Env) filterStatus(f *filter.Filter) FilterStatus {
	status := e.glance(f)
	status.EstimatedErrorRate = f.EstimatedErrorRate()
	if f.State() == filter.Unbuilt {
		status.EstimatedErrorRate = 1 // it answers "maybe" to all
	}
	return status
}

// GuardStats are the figures of GUARD.INFO.
func (e *Env) GuardStats(key filter.Key) lease.Stats {
	return e.leases.Stats(key.DB, []byte(key.Name))
}

func filterStatusCommand() *Command {
	return &Command{
		Usage:   "WEIR.STATUS cursor [MATCH pattern] [COUNT count] [FLAGGED]",
		Summary: "Describes the database's filters, up to 256 at a time, with a cursor as in `SCAN`.", Alone: statusPage,
	}
}

func statusPage(s *Session, args [][]byte) error {
	const pageSize = 256
	cursor, err := strconv.ParseUint(string(args[1]), 10, 64)
	if err != nil {
		return Error("ERR invalid cursor")
	}
	pattern, count, value, onlyFlagged := []byte("*"), pageSize, []byte(nil), false
	for rest := Words(args[2:]); err == nil && len(rest) > 0; {
		switch {
		case rest.Valued("count", &value):
			err = ParseIn(&count, value, Interval{1, math.MaxInt64}, errNotInteger, ErrSyntax)
		case rest.Flag("flagged"):
			onlyFlagged = true
		case !rest.Valued("match", &pattern):
			err = ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	if len(pattern) > maxPatternSize {
		return errPatternSize
	}
	if err := s.Confirm(); err != nil {
		return err
	}
	matcher := glob.New(string(pattern))
	page, next := s.env.statuses(s.DB, cursor, min(count, pageSize), func(f *filter.Filter) bool {
		return matcher.Match(f.Key().Name) && (!onlyFlagged || s.env.glance(f).Problems != [ProblemCount]bool{})
	})
	if err := matcher.Err(); err != nil {
		return err
	}
	s.Out.Array(2)
	s.Out.String(strconv.FormatUint(next, 10))
	s.Out.Array(len(page))
	for _, status := range page {
		s.writeFilterStatus(status)
	}
	return nil
}

func (e *Env) statuses(db uint8, cursor uint64, count int, wanted func(*filter.Filter) bool) (page []FilterStatus, next uint64) {
	e.Keyspace.Read(func(v filter.View) {
		filters, after := v.Scan(db, cursor, count)
		for f := range filters {
			if wanted(f) {
				page = append(page, e.filterStatus(f))
			}
		}
		next = after
	})
	return page, next
}

func (s *Session) writeFilterStatus(f FilterStatus) {
	var problems []string
	for problem, has := range f.Problems {
		if has {
			problems = append(problems, Problem(problem).String())
		}
	}
	s.Out.Fields(
		resp.Field{Name: "name", Value: f.Key.Name},
		resp.Field{Name: "kind", Value: f.Settings.Kind.String()},
		resp.Field{Name: "items", Value: f.Items},
		resp.Field{Name: "capacity", Value: f.Capacity},
		resp.Field{Name: "initial_capacity", Value: f.Settings.Capacity},
		resp.Field{Name: "memory", Value: f.Memory},
		resp.Field{Name: "error_rate", Value: f.Settings.ErrorRate},
		resp.Field{Name: "estimated_error_rate", Value: f.EstimatedErrorRate},
		resp.Field{Name: "lookups", Value: f.Lookups},
		resp.Field{Name: "rejected", Value: f.Rejected},
		resp.Field{Name: "rebuilt_at_ms", Value: f.Rebuilt.Time},
		resp.Field{Name: "rebuilding", Value: f.Job.Running},
		resp.Field{Name: "rebuild_items", Value: f.Job.Items},
		resp.Field{Name: "rebuild_error", Value: f.Job.LastError},
		resp.Field{Name: "fold", Value: f.Settings.Fold},
		resp.Field{Name: "window_seconds", Value: int64(f.Settings.Window.Seconds())},
		resp.Field{Name: "followed", Value: f.Followed},
		resp.Field{Name: "doubt", Value: f.Doubt.Reason},
		resp.Field{Name: "doubt_detail", Value: f.Doubt.Detail},
		resp.Field{Name: "problems", Value: func() { s.Out.Strings(problems...) }},
	)
}
