package metrics

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/lease"
	"github.com/weir/weir/group"
	"github.com/weir/weir/persist"
	"github.com/weir/weir/protocol"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/server/fence"
)

// detailedFilters is how many filters get series of their own.
const detailedFilters = 100

// collector reads the server at each scrape, so metrics cost nothing in between.
type collector struct {
	mu     sync.Mutex // also keeps scrapes to one processor
	server *protocol.Server
}

func (c *collector) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.server = nil
}

// Describe sends nothing, which makes the collector unchecked: its series depend on the filters.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.server == nil {
		return
	}
	s, stats := series{out: out}, c.server.Stats()
	s.with(prometheus.Labels{"version": c.server.Version}).gauge("build_info", "Always 1.", 1)
	s.gauge("loaded", "Whether the data is loaded.", oneIf(stats.Loaded))
	s.gauge("clients_max", "The limit on connections.", float64(c.server.MaxClients))
	s.gauge("memory_max_bytes", "The limit on the filters' memory.", float64(c.server.Keyspace.MaxMemory()))
	s.traffic(stats)
	s.storage(stats.Storage)
	if stats.Member != nil {
		s.group(*stats.Member)
	}
	if stats.Loaded { // until then, a total would be too low
		s.gauge("memory_used_bytes", "Memory that counts against the limit.", float64(c.server.Keyspace.UsedMemory()))
		census := c.server.Census(detailedFilters)
		s.census(census)
		for key := range c.server.Keyspace.Following().Keys() {
			s.of(key).doubt(c.server.SourceGate.Doubt(key))
		}
		for _, f := range census.Largest {
			s := s.of(f.Key).with(prometheus.Labels{"kind": f.Settings.Kind.String()})
			s.filter(f)
			s.guard(f.Trusted, c.server.GuardStats(f.Key))
		}
	}
}

func (s series) traffic(stats protocol.Stats) {
	s.gauge("clients", "Open connections.", float64(stats.Clients))
	s.gauge("tracking_clients", "Connections with client-side caching on.", float64(stats.TrackingClients))
	s.counter("connections_total", "Connections received.", float64(stats.Connections))
	s.counter("connections_rejected_total", "Connections refused for the limit.", float64(stats.RejectedConnections))
	s.counter("tls_handshake_failures_total", "TLS handshakes that failed or timed out.", float64(stats.FailedHandshakes))
	s.counter("auth_failures_total", "Wrong passwords.", float64(stats.FailedLogins))
	s.counter("commands_total", "Commands received.", float64(stats.Commands))
	s.counter("slow_batches_total", "Batches of commands slow enough for SLOWLOG.", float64(stats.SlowBatches))
}

func (s series) storage(stats persist.Stats) {
	s.gauge("disk_bytes", "Size of the data directory.", float64(stats.DiskSize))
	s.gauge("log_bytes", "Log that a restart would replay.", float64(stats.LogSize))
	s.counter("snapshots_total", "Snapshots taken.", float64(stats.Snapshots))
	s.gauge("snapshot_failing", "Whether the last snapshot failed.", oneIf(stats.LastFailed))
	s.gauge("last_snapshot_timestamp_seconds", "Time of the last snapshot, or of the start.", float64(max(0, stats.LastSnapshot.Unix())))
}

func (s series) group(m group.MemberStatus) {
	s.with(prometheus.Labels{"role": m.Role}).gauge("group_role", "Always 1.", 1)
	s.gauge("group_current", "Whether this node can answer that an item is absent.", oneIf(m.Current))
	s.gauge("group_has_leader", "Whether this node knows of a leader.", oneIf(m.Leader != ""))
	s.gauge("group_voters", "Members that vote.", float64(m.Voters))
	s.gauge("group_sidecars", "Members that never vote.", float64(m.Sidecars))
	s.gauge("group_applied_index", "This node's position in the group's log.", float64(m.Applied))
	s.gauge("group_lag_entries", "Entries that this node knows of and has not applied.", float64(m.Lag))
	s.gauge("group_lag_seconds", "Time since this node last knew that it had every write.", m.Staleness.Seconds())
	s.gauge("group_holds_lease", "Whether this node can answer that an item is absent without asking the leader.", oneIf(m.Lease > 0))
	s.gauge("group_lease_length_seconds", "The longest read lease that the group grants.", m.GroupLease.Seconds())
	s.counter("group_lease_wait_seconds_total", "Time that this node's batches of writes have waited for holders of leases.", m.LeaseWait.Seconds())
	s.gauge("group_lease_holders", "Members that writes wait for, if this node leads.", float64(m.LeaseHolders))
	s.counter("group_lease_overruns_total", "Times that writes waited until a member's lease ran out, while this node led.", float64(m.LeaseOverruns))
}

func (s series) census(census command.Census) {
	for kind, totals := range census.Kinds {
		s := s.with(prometheus.Labels{"kind": filter.Kind(kind).String()})
		s.gauge("filters", "Filters.", float64(totals.Filters))
		s.gauge("filters_items", "Items in all filters.", float64(totals.Items))
		s.gauge("filters_capacity", "Items that all filters hold without growing.", float64(totals.Capacity))
		s.gauge("filters_memory_bytes", "Memory of all filters.", float64(totals.Memory))
	}
	for problem, count := range census.Problems {
		s.with(prometheus.Labels{"problem": command.Problem(problem).String()}).
			gauge("filters_flagged", "Filters that weir status flags.", float64(count))
	}
}

func (s series) filter(f command.FilterStatus) {
	s.gauge("filter_items", "Items in the filter.", float64(f.Items))
	s.gauge("filter_capacity", "Items that the filter holds without growing.", float64(f.Capacity))
	s.gauge("filter_initial_capacity", "Items that the filter was created for.", float64(f.Settings.Capacity))
	s.gauge("filter_memory_bytes", "Memory of the filter.", float64(f.Memory))
	s.gauge("filter_estimated_error_ratio", "Share of absent items that now read as present.", f.EstimatedErrorRate)
	s.counter("filter_lookups_total", "Items looked up since the start or the last rebuild.", float64(f.Lookups))
	s.counter("filter_rejections_total", "Items looked up and found absent.", float64(f.Rejected))
	s.gauge("filter_rebuilding", "Whether a rebuild is running.", oneIf(f.Job.Running))
	s.gauge("filter_rebuild_failing", "Whether the last rebuild failed.", oneIf(f.Problems[command.RebuildFailing]))
	if f.Settings.ErrorRate > 0 {
		s.gauge("filter_configured_error_ratio", "The error rate that was asked for, if one was.", f.Settings.ErrorRate)
	}
	if f.Settings.Window > 0 {
		s.gauge("filter_window_seconds", "How long the filter keeps an item, if it has a window.", f.Settings.Window.Seconds())
	}
	if f.Rebuilt.Time > 0 {
		s.gauge("filter_last_rebuild_timestamp_seconds", "Time of the last successful rebuild, if any.", float64(f.Rebuilt.Time)/1000)
		s.gauge("filter_last_missed_items", "Items of the last rebuild's source that the old filter lacked.", float64(f.Rebuilt.Missed))
	}
}

func (s series) doubt(doubt command.Doubt) {
	for _, reason := range fence.Reasons {
		s.with(prometheus.Labels{"reason": reason}).
			gauge("follow_in_doubt", `Whether a filter that follows a table answers "maybe" for this reason.`, oneIf(reason == doubt.Reason))
	}
}

func (s series) guard(trusted bool, stats lease.Stats) {
	if stats == (lease.Stats{}) { // most filters guard nothing
		return
	}
	s.gauge("guard_trusted", "Whether GUARD.CHECK believes the filter.", oneIf(trusted))
	s.gauge("guard_loads", "Tokens that hold leases.", float64(stats.Loads))
	s.gauge("guard_marks", "Items marked as missing.", float64(stats.Marks))
	s.counter("guard_missed_total", "Rows reported FOUND that the filter lacked.", float64(stats.Missed))
	for verdict, count := range stats.Verdicts {
		s.with(prometheus.Labels{"verdict": lease.Verdict(verdict).String()}).
			counter("guard_verdicts_total", "Answers of GUARD.CHECK.", float64(count))
	}
}

// nameLabel is valid UTF-8, is short, and differs for different names.
func nameLabel(name string) string {
	const mostBytes = 128
	label := command.DisplayName(name)
	if len(label) <= mostBytes {
		return label
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s... %x", strings.ToValidUTF8(label[:mostBytes], ""), digest[:16])
}

// series sends values that share their labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) with(more prometheus.Labels) series {
	maps.Copy(more, s.labels)
	return series{s.out, more}
}

func (s series) of(key filter.Key) series {
	return s.with(prometheus.Labels{"db": strconv.Itoa(int(key.DB)), "filter": nameLabel(key.Name)})
}

func (s series) gauge(name, help string, value float64) {
	s.send(prometheus.GaugeValue, name, help, value)
}

func (s series) counter(name, help string, value float64) {
	s.send(prometheus.CounterValue, name, help, value)
}

func (s series) send(kind prometheus.ValueType, name, help string, value float64) {
	s.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("weir_"+name, help, nil, s.labels), kind, value)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
