package protocol

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/filter"
)

func infoCommand() *command {
	return &command{usage: "INFO [section]...", summary: "Describes the server, as Redis does.", flags: whileLoading, read: info}
}

// report is INFO's text in the making.
type report struct {
	strings.Builder
	*Server
	view filter.View
}

func (r *report) add(name string, value any) {
	if on, isFlag := value.(bool); isFlag {
		value = map[bool]int{true: 1}[on]
	}
	fmt.Fprintf(r, "%s:%v\r\n", name, value)
}

var sections = []struct {
	title string
	write func(*report)
}{
	{"Server", (*report).server},
	{"Clients", (*report).connections},
	{"Memory", (*report).memory},
	{"Persistence", (*report).persistence},
	{"Stats", (*report).counters},
	{"Replication", func(r *report) { r.add("role", "master"); r.add("connected_slaves", 0) }},
	{"Modules", func(r *report) { r.add("module", fmt.Sprintf("name=bf,ver=%d", redisBloomVersion)) }},
	{"Cluster", func(r *report) { r.add("cluster_enabled", false) }},
	{"Keyspace", (*report).keyspace},
}

func info(c *client, v filter.View, args [][]byte) error {
	asked := func(word string) bool {
		return slices.ContainsFunc(args[1:], func(arg []byte) bool { return is(arg, word) })
	}
	all := len(args) == 1 || asked("default") || asked("all") || asked("everything")
	r := &report{Server: c.server, view: v}
	for _, section := range sections {
		if all || asked(section.title) {
			if r.Len() > 0 {
				r.WriteString("\r\n")
			}
			r.WriteString("# " + section.title + "\r\n")
			section.write(r)
		}
	}
	c.out.Text(r.String())
	return nil
}

func (r *report) server() {
	uptime := int64(time.Since(r.started).Seconds())
	r.add("redis_version", redisVersion)
	r.add("weir_version", r.Version)
	r.add("redis_mode", "standalone")
	r.add("os", runtime.GOOS+" "+runtime.GOARCH)
	r.add("process_id", os.Getpid())
	r.add("tcp_port", r.Facts["port"])
	r.add("uptime_in_seconds", uptime)
	r.add("uptime_in_days", uptime/(24*60*60))
}

func (r *report) connections() {
	tracking, _ := r.tracker.size()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add("connected_clients", len(r.clients))
	r.add("maxclients", r.MaxClients)
	r.add("blocked_clients", 0)
	r.add("tracking_clients", tracking)
}

func (r *report) memory() {
	for _, size := range []struct {
		name  string
		bytes int64
	}{{"used_memory", r.view.UsedMemory()}, {"maxmemory", r.Keyspace.MaxMemory()}} {
		r.add(size.name, size.bytes)
		r.add(size.name+"_human", strings.ReplaceAll(humanize.IBytes(uint64(size.bytes)), " ", ""))
	}
	r.add("maxmemory_policy", "noeviction")
}

func (r *report) persistence() {
	stats := r.Storage.Stats()
	r.add("loading", !r.loaded.Load())
	r.add("rdb_bgsave_in_progress", stats.Saving)
	r.add("rdb_last_save_time", max(0, stats.LastSnapshot.Unix()))
	r.add("rdb_last_bgsave_status", map[bool]string{false: "ok", true: "err"}[stats.LastFailed])
	r.add("rdb_saves", stats.Snapshots)
	r.add("aof_enabled", true)
	r.add("aof_current_size", stats.LogSize)
	r.add("used_disk", stats.DiskSize)
}

func (r *report) counters() {
	_, tracked := r.tracker.size()
	r.add("total_connections_received", r.stats.connections.Load())
	r.add("total_commands_processed", r.stats.commands.Load())
	r.add("rejected_connections", r.stats.rejectedConnections.Load())
	r.add("evicted_keys", 0)
	r.add("tracking_total_keys", tracked)
}

func (r *report) keyspace() {
	for db := range uint8(filter.Databases) {
		if keys, expiring := r.view.Len(db); keys > 0 {
			r.add(fmt.Sprint("db", db), fmt.Sprintf("keys=%d,expires=%d,avg_ttl=0", keys, expiring))
		}
	}
}
