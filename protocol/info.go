package protocol

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
)

func infoCommand() *command.Command {
	return &command.Command{Usage: "INFO [section]...", Summary: "Describes the server, as Redis does. `ALL` or `BLOOM` adds totals over the filters.", Flags: command.WhileLoading | command.SumsKeys, Prepare: prepareInfo}
}

// report is INFO's text in the making.
type report struct {
	strings.Builder
	*Server
	sections []section
	stats    Stats
	census   command.Census
	resident int64
	view     filter.View
}

func (r *report) add(name string, value any) {
	if on, isFlag := value.(bool); isFlag {
		value = map[bool]int{true: 1}[on]
	}
	fmt.Fprintf(r, "%s:%v\r\n", name, value)
}

type section struct {
	title string
	write func(*report)
}

var sections = []section{
	{"Server", (*report).server},
	{"Clients", (*report).connections},
	{"Memory", (*report).memory},
	{"Persistence", (*report).persistence},
	{"Stats", (*report).counters},
	{"Replication", (*report).replication},
	{"CPU", (*report).cpu},
	{"Modules", func(r *report) { r.add("module", fmt.Sprintf("name=bf,ver=%d", command.RedisBloomVersion)) }},
	{"Cluster", func(r *report) { r.add("cluster_enabled", r.Cluster != nil) }},
	{"Keyspace", (*report).keyspace},
	{censusSection, (*report).filters},
}

// censusSection takes a visit to every filter, so like Redis's costly sections it must be asked for.
const censusSection = "Bloom"

// prepareInfo gathers the figures that take time, under no lock. So INFO can be
// in a transaction, and yet holds up nobody.
func prepareInfo(s *command.Session, args [][]byte) (command.Handler, error) {
	server := clientOf(s).server
	asked := func(word string) bool {
		return slices.ContainsFunc(args[1:], func(arg []byte) bool { return command.Is(arg, word) })
	}
	all := asked("all") || asked("everything")
	usual := len(args) == 1 || asked("default")
	r := &report{Server: server, stats: server.Stats()}
	for _, section := range sections {
		if costly := section.title == censusSection; all || asked(section.title) || usual && !costly {
			r.sections = append(r.sections, section)
			if costly {
				r.census = server.Census(0)
			}
		}
	}
	r.resident = residentMemory()
	return r.write, nil
}

func (r *report) write(s *command.Session, v filter.View, _ [][]byte) error {
	r.view = v
	for i, section := range r.sections {
		if i > 0 {
			r.WriteString("\r\n")
		}
		r.WriteString("# " + section.title + "\r\n")
		section.write(r)
	}
	s.Out.Text(r.String())
	return nil
}

// residentMemory is 0 where there is no /proc.
func residentMemory() int64 {
	var size, pages int64
	statm, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(statm), &size, &pages)
	return pages * int64(os.Getpagesize())
}

func (r *report) server() {
	uptime := int64(r.uptime().Seconds())
	r.add("redis_version", command.RedisVersion)
	r.add("weir_version", r.Version)
	r.add("redis_mode", r.Mode())
	r.add("os", runtime.GOOS+" "+runtime.GOARCH)
	r.add("process_id", os.Getpid())
	r.add("tcp_port", r.Facts["port"])
	r.add("uptime_in_seconds", uptime)
	r.add("uptime_in_days", uptime/(24*60*60))
}

func (r *report) connections() {
	r.add("connected_clients", r.stats.Clients)
	r.add("maxclients", r.MaxClients)
	r.add("blocked_clients", 0)
	r.add("tracking_clients", r.stats.TrackingClients)
}

func (r *report) memory() {
	for _, size := range []struct {
		name  string
		bytes int64
	}{{"used_memory", r.view.UsedMemory()}, {"used_memory_rss", r.resident}, {"maxmemory", r.Keyspace.MaxMemory()}} {
		r.add(size.name, size.bytes)
		r.add(size.name+"_human", strings.ReplaceAll(humanize.IBytes(uint64(size.bytes)), " ", ""))
	}
	r.add("mem_clients_normal", r.buffered.Load())
	r.add("maxmemory_policy", "noeviction")
}

func (r *report) persistence() {
	stats := r.stats.Storage
	r.add("loading", !r.stats.Loaded)
	r.add("rdb_bgsave_in_progress", stats.Saving)
	r.add("rdb_last_save_time", max(0, stats.LastSnapshot.Unix()))
	r.add("rdb_last_bgsave_status", map[bool]string{false: "ok", true: "err"}[stats.LastFailed])
	r.add("rdb_saves", stats.Snapshots)
	r.add("aof_enabled", true)
	r.add("aof_rewrite_in_progress", false)
	r.add("aof_current_size", stats.LogSize)
	r.add("used_disk", stats.DiskSize)
}

func (r *report) counters() {
	r.add("total_connections_received", r.stats.Connections)
	r.add("total_commands_processed", r.stats.Commands)
	r.add("rejected_connections", r.stats.RejectedConnections)
	r.add("evicted_keys", 0)
	r.add("tracking_total_keys", r.stats.TrackedKeys)
	r.add("acl_access_denied_auth", r.stats.FailedLogins)
}

func (r *report) cpu() {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for bad arguments
	r.add("used_cpu_sys", fmt.Sprintf("%.6f", time.Duration(usage.Stime.Nano()).Seconds()))
	r.add("used_cpu_user", fmt.Sprintf("%.6f", time.Duration(usage.Utime.Nano()).Seconds()))
}

// filters has Valkey's names for Bloom filters, and the like for cuckoo filters.
func (r *report) filters() {
	for kind, totals := range r.census.Kinds {
		prefix := "bf_" + filter.Kind(kind).String()
		r.add(prefix+"_total_memory_bytes", totals.Memory)
		r.add(prefix+"_num_objects", totals.Filters)
		r.add(prefix+"_num_items_across_objects", totals.Items)
		r.add(prefix+"_capacity_across_objects", totals.Capacity)
	}
}

func (r *report) keyspace() {
	for db := range uint8(filter.Databases) {
		if keys, expiring := r.view.Len(db); keys > 0 {
			r.add(fmt.Sprint("db", db), fmt.Sprintf("keys=%d,expires=%d,avg_ttl=0", keys, expiring))
		}
	}
}

// replication says "master" on every node, as clients send no writes to a replica.
func (r *report) replication() {
	r.add("role", "master")
	r.add("connected_slaves", 0)
	m := r.stats.Member
	r.add("group_enabled", m != nil)
	if m == nil {
		return
	}
	r.add("group_member_id", m.ID)
	r.add("group_role", m.Role)
	r.add("group_state", m.State())
	r.add("group_leader", m.Leader)
	r.add("group_voters", m.Voters)
	r.add("group_sidecars", m.Sidecars)
	r.add("group_applied_index", m.Applied)
	r.add("group_lag_entries", m.Lag)
	r.add("group_lag_ms", m.Staleness.Milliseconds())
	r.add("group_lease_ms", m.Lease.Milliseconds())
	r.add("group_lease_length_ms", m.GroupLease.Milliseconds())
	r.add("group_lease_wait_ms", m.LeaseWait.Milliseconds())
	r.add("group_lease_holders", m.LeaseHolders)
	r.add("group_lease_overruns", m.LeaseOverruns)
}
