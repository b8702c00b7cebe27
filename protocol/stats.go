package protocol

import (
	"github.com/weir/weir/group"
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
	Member *group.MemberStatus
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
	stats.TrackingClients, stats.TrackedKeys = s.Tracker.Size()
	_, stats.SlowBatches = s.SlowLog.Size()
	s.mu.Lock()
	defer s.mu.Unlock()
	stats.Clients = len(s.clients)
	return stats
}
