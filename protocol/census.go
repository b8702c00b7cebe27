package protocol

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/persist"
)

// Stats are the figures that cost the same however many filters there are.
type Stats struct {
	Loaded                                bool
	Clients, TrackingClients, TrackedKeys int
	Connections, RejectedConnections      int64
	FailedHandshakes, FailedLogins        int64
	Commands, SlowBatches                 int64
	Storage                               persist.Stats
	// Member is nil on a lone server.
	Member *filter.MemberStatus
}

// Stats may wait for the storage, so it must not be called under a view.
func (s *Server) Stats() Stats {
	stats := Stats{
		Loaded:              s.Loaded(),
		Connections:         s.stats.connections.Load(),
		RejectedConnections: s.stats.rejectedConnections.Load(),
		FailedHandshakes:    s.stats.failedHandshakes.Load(),
		FailedLogins:        s.stats.failedLogins.Load(),
		Commands:            s.stats.commands.Load(),
		Storage:             s.Storage.Stats(),
	}
	if s.Group != nil {
		stats.Member = new(s.Group.Status())
	}
	stats.TrackingClients, stats.TrackedKeys = s.tracker.size()
	_, stats.SlowBatches = s.slowLog.size()
	s.mu.Lock()
	defer s.mu.Unlock()
	stats.Clients = len(s.clients)
	return stats
}

// uptime reads only the monotonic clock, which takes half as long as time.Now.
func (s *Server) uptime() time.Duration { return time.Since(s.started) }

// Totals add up the filters of one kind.
type Totals struct {
	Filters, Items, Capacity uint64
	Memory                   int64
}

// Census sums up every filter.
type Census struct {
	Kinds    [filter.Cuckoo + 1]Totals
	Problems [ProblemCount]int
	// Largest are the filters that take the most memory, each once.
	Largest []FilterStatus
}

// Census visits the filters a few thousand at a time, so it must not be called
// under a view. It is approximate while keys come and go, and empty until the data is loaded.
func (s *Server) Census(largest int) (census Census) {
	if !s.Loaded() {
		return census
	}
	ranking := ranking{size: largest}
	s.Keyspace.Each(func(_ filter.View, f *filter.Filter) {
		status := s.glance(f)
		t := &census.Kinds[f.Kind()]
		*t = Totals{t.Filters + 1, t.Items + status.Items, t.Capacity + status.Capacity, t.Memory + status.Memory}
		for problem, has := range status.Problems {
			if has {
				census.Problems[problem]++
			}
		}
		ranking.offer(rank{status.Memory - int64(len(status.Key.Name)), status.Key})
	})
	s.Keyspace.Read(func(v filter.View) {
		seen := map[filter.Key]bool{}
		for _, r := range ranking.best {
			if f := v.At(r.key); f != nil && !seen[r.key] {
				seen[r.key], census.Largest = true, append(census.Largest, s.filterStatus(f))
			}
		}
	})
	return census
}

type rank struct {
	size int64
	key  filter.Key
}

// compare breaks ties by key, so that the same filters are chosen each time.
func (a rank) compare(b rank) int {
	if a.size != b.size {
		return cmp.Compare(b.size, a.size)
	}
	return cmp.Or(cmp.Compare(a.key.DB, b.key.DB), cmp.Compare(a.key.Name, b.key.Name))
}

type ranking struct {
	size int
	best []rank
}

func (r *ranking) offer(candidate rank) {
	if len(r.best) == r.size {
		if r.size == 0 || candidate.compare(r.best[r.size-1]) >= 0 {
			return
		}
		r.best = r.best[:r.size-1]
	}
	at, _ := slices.BinarySearchFunc(r.best, candidate, rank.compare)
	r.best = slices.Insert(r.best, at, candidate)
}
