package protocol_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestInfoVisitsFiltersOnlyWhenAsked(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	c.SendRaw("BF.MADD a x y\r\nSELECT 5\r\nBF.ADD b x\r\nCF.ADD c x\r\nINFO bloom\r\n")
	for range 4 {
		c.Receive()
	}
	assert.Regexp(t, `bf_bloom_total_memory_bytes:[1-9].*bf_bloom_num_objects:2\\.*bf_bloom_num_items_across_objects:3\\`+
		`.*bf_bloom_capacity_across_objects:200\\.*bf_cuckoo_num_objects:1\\`, c.Receive())
	assert.Contains(t, c.Do("INFO", "ALL"), "bf_bloom_num_objects:2")
	plain := c.Do("INFO")
	assert.NotContains(t, plain, "bf_bloom")
	for _, field := range []string{ // those of redis-cli --stat
		"db5:keys=2", "used_memory:", "connected_clients:1", "blocked_clients:0", "total_commands_processed:",
		"total_connections_received:1", "rdb_bgsave_in_progress:0", "aof_rewrite_in_progress:0", "loading:0",
	} {
		assert.Contains(t, plain, field)
	}
	if runtime.GOOS == "linux" {
		assert.Regexp(t, `used_memory_rss:\d{7}`, plain)
	}

	c.Expect("MULTI", `+"OK"`)
	c.Expect("BF.ADD d x", `+"QUEUED"`)
	c.Expect("INFO keyspace bloom", `+"QUEUED"`)
	assert.Regexp(t, "db5:keys=3.*bf_bloom_num_objects", c.Do("EXEC"))
}

func TestStatusComesInBoundedPages(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	for i := range 300 {
		c.Expect(fmt.Sprint("BF.ADD k", i, " x"), ":1")
	}
	c.Expect("WEIR.STATUS 0 MATCH k7 COUNT 1000000", `[ $"44" [ ] ]`)
	c.Expect("WEIR.STATUS 44 MATCH k7", `[ $"0" [ ? ] ]`)
	c.Expect("WEIR.STATUS 0 COUNT 2", `[ $"298" [ ? ? ] ]`)
	c.Expect("WEIR.STATUS first", `-"ERR invalid cursor"`)
	c.Expect("WEIR.STATUS 0 COUNT 0", `-"ERR syntax error"`)
}

func TestRedisExporter(t *testing.T) {
	program := testserver.Program(t, "prometheus-redis-exporter")
	config := nodetest.Config(t)
	config.Password = "full"
	addr := nodetest.StartWith(t, config).Addr()
	c := transcript.Dial(t, addr)
	for _, command := range []string{"AUTH full", "CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 1", "BF.ADD a x", "CF.ADD b x"} {
		c.Expect(command, "?")
	}
	port, err := launch.FreePort()
	require.NoError(t, err)
	exporter := exec.CommandContext(t.Context(), program,
		"-redis.addr", addr, "-redis.password", "full", "-web.listen-address", "127.0.0.1:"+port, "-export-client-list")
	exporter.Stderr = t.Output()
	require.NoError(t, exporter.Start())
	t.Cleanup(func() { _ = exporter.Wait() })

	var page []byte
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://127.0.0.1:" + port + "/metrics")
		require.NoError(t, err)
		defer response.Body.Close()
		page, err = io.ReadAll(response.Body)
		require.NoError(t, err)
	}, 30*time.Second, 10*time.Millisecond)
	for _, series := range []string{
		"redis_up 1", `redis_exporter_last_scrape_error{err=""} 0`, `redis_db_keys{db="db0"} 2`, "redis_connected_clients 2",
		"redis_memory_used_bytes ", "redis_memory_used_rss_bytes ", "redis_commands_processed_total ", "redis_uptime_in_seconds ",
		"redis_slowlog_length 1", "redis_slowlog_last_id ", "redis_config_maxclients 10000", "redis_cpu_user_seconds_total ",
		"redis_instance_info{", "redis_connected_clients_details{",
	} {
		assert.Contains(t, string(page), "\n"+series)
	}
}
