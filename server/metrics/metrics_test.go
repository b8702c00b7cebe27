package metrics_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/grouptest"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/server"
	"github.com/weir/weir/server/schedule"
)

func config(t *testing.T) server.Config {
	config := nodetest.Config(t)
	config.MetricsAddr = "127.0.0.1:0"
	return config
}

func get(t *testing.T, n *server.Node, path string, status int) string {
	t.Helper()
	response, err := http.Get("http://" + n.MetricsAddr() + path)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, status, response.StatusCode, "%s", body)
	return string(body)
}

func TestReadyOnlyOnceLoaded(t *testing.T) {
	n, err := server.Start(t.Context(), config(t))
	require.NoError(t, err)
	defer n.Close()
	get(t, n, "/healthz", http.StatusOK)
	get(t, n, "/readyz", http.StatusServiceUnavailable)
	page := get(t, n, "/metrics", http.StatusOK)
	assert.Contains(t, page, "\nweir_loaded 0\n")
	assert.NotContains(t, page, "weir_filters")
	require.NoError(t, n.Load())
	get(t, n, "/readyz", http.StatusOK)
	assert.Contains(t, get(t, n, "/metrics", http.StatusOK), "\nweir_loaded 1\n")
}

func TestTakenAddressFailsTheStart(t *testing.T) {
	second := config(t)
	second.MetricsAddr = nodetest.StartWith(t, config(t)).MetricsAddr()
	_, err := server.Start(t.Context(), second)
	assert.ErrorContains(t, err, "--metrics-addr")
}

func TestOnlyTheLargestFiltersGetSeries(t *testing.T) {
	n := nodetest.StartWith(t, config(t))
	c := transcript.Dial(t, n.Addr())
	for i := range 500 {
		c.Do("BF.ADD", fmt.Sprint("small", i), "x")
	}
	long := strings.Repeat("é", 20000)
	names := []string{"users", "", "\xff", "\xfe", `"\xff"`, "a\nb\"", "x" + long + "1", "x" + long + "2"}
	for _, name := range names {
		c.Do("CF.RESERVE", name, "10000")
	}
	c.Expect("CF.ADD users alice", ":1")
	c.Expect("CF.MEXISTS users alice bob carol", "[ :1 :0 :0 ]")
	c.Expect("BF.REBUILD later BEGIN job", "?")

	page := get(t, n.Node, "/metrics", http.StatusOK)
	assert.True(t, utf8.ValidString(page))
	assert.Less(t, len(page), 100<<10)
	assert.Equal(t, 100, strings.Count(page, "\nweir_filter_items{"))
	assert.Len(t, regexp.MustCompile(`weir_filter_items\{.*cuckoo`).FindAllString(page, -1), len(names))
	for _, line := range []string{
		`weir_filters{kind="bloom"} 501`, `weir_filters_items{kind="bloom"} 500`, `weir_filters_flagged{problem="unbuilt"} 1`,
		`weir_filter_lookups_total{db="0",filter="users",kind="cuckoo"} 3`,
		`weir_filter_rejections_total{db="0",filter="users",kind="cuckoo"} 2`,
	} {
		assert.Contains(t, page, "\n"+line+"\n")
	}
}

func TestGuardSeriesAppearOnceAKeyIsChecked(t *testing.T) {
	n := nodetest.StartWith(t, config(t))
	c := transcript.Dial(t, n.Addr())
	c.Expect("BF.ADD users alice", ":1")
	c.Expect("GUARD.TRUST users", "?")
	assert.NotContains(t, get(t, n.Node, "/metrics", http.StatusOK), "weir_guard")
	c.Expect("GUARD.CHECK users token alice bob carol", "?")
	page := get(t, n.Node, "/metrics", http.StatusOK)
	const labels = `{db="0",filter="users",kind="bloom"`
	for _, line := range []string{
		"trusted" + labels + "} 1", "loads" + labels + "} 1",
		"verdicts_total" + labels + `,verdict="absent"} 2`, "verdicts_total" + labels + `,verdict="load"} 1`,
	} {
		assert.Contains(t, page, "\nweir_guard_"+line+"\n")
	}
}

func TestShippedFilesNameOnlyRealMetrics(t *testing.T) {
	n := grouptest.New(t, 0).Prepare(false) // a member has every metric
	n.Config.MetricsAddr = "127.0.0.1:0"
	n.Start()
	c := transcript.Dial(t, n.Addr())
	for _, action := range []string{"BEGIN job", "ADD job 0 alice", "COMMIT job 1"} {
		c.Expect("BF.REBUILD users "+action, "?")
	}
	c.Expect("GUARD.CHECK users token alice", "?")
	c.Expect("BF.RESERVE seen 0.01 100 WINDOW 60", "?")
	noServer := "postgres:///shop?host=" + t.TempDir()
	followed, err := schedule.Load("", schedule.FollowFlags{From: noServer, Columns: []string{"orders.id"}})
	require.NoError(t, err)
	require.NoError(t, n.Declare(followed))
	page := get(t, n.Node, "/metrics", http.StatusOK)
	var served []string
	for _, match := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(page, -1) {
		served = append(served, match[1])
	}
	metric := regexp.MustCompile(`\b(?:weir|process|go)_\w+`)
	problems := regexp.MustCompile(`problem=~?"([^"]+)"`)
	texts := map[string]string{}
	for _, path := range []string{"monitoring/alerts.yml", "monitoring/dashboard.json", "docs/monitoring.md"} {
		text, err := os.ReadFile("../../" + path)
		require.NoError(t, err)
		texts[path] = string(text)
		names := metric.FindAllString(texts[path], -1)
		assert.NotEmpty(t, names, path)
		for _, name := range names {
			assert.Contains(t, served, name, path)
		}
		for _, match := range problems.FindAllStringSubmatch(texts[path], -1) {
			for problem := range strings.SplitSeq(match[1], "|") {
				assert.Contains(t, page, `{problem="`+problem+`"}`, path)
			}
		}
	}
	documented := metric.FindAllString(texts["docs/monitoring.md"], -1)
	for _, name := range served {
		if strings.HasPrefix(name, "weir_") {
			assert.Contains(t, documented, name)
		}
	}
}
