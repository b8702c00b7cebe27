package examples_test

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

// A clusterClient runs a command, and returns its reply as a number, or the text of an error.
type clusterClient func(command string) string

func goRedisClient(t *testing.T, seed string) clusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{seed}, Protocol: 2})
	t.Cleanup(func() { _ = client.Close() })
	return func(command string) string {
		var args []any
		for word := range strings.FieldsSeq(command) {
			args = append(args, word)
		}
		reply, err := client.Do(t.Context(), args...).Int()
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(reply)
	}
}

// lineClient starts a program that answers each line with a line.
func lineClient(t *testing.T, program, script, seed string) clusterClient {
	_, err := os.ReadFile(script) // so that go test runs again when it changes
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), program, script, seed)
	cmd.Stderr = t.Output()
	commands, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	replies := bufio.NewScanner(output)
	return func(command string) string {
		_, err := fmt.Fprintln(commands, command)
		require.NoError(t, err)
		require.True(t, replies.Scan(), "%s ended", script)
		return replies.Text()
	}
}

func redisCLI(t *testing.T, seed string) clusterClient {
	program := testserver.Program(t, "redis-cli")
	host, port, _ := net.SplitHostPort(seed)
	return func(command string) string {
		reply, _ := exec.CommandContext(t.Context(), program, append([]string{"-c", "-h", host, "-p", port}, strings.Fields(command)...)...).CombinedOutput()
		return strings.TrimSpace(string(reply))
	}
}

// startShards returns a cluster's two shards: a lone server, and a group of three voters.
func startShards(t *testing.T) (lone *launch.Server, voters []*launch.Server) {
	ports := make([]any, 4)
	for i := range ports {
		port, err := launch.FreePort()
		require.NoError(t, err)
		ports[i] = port
	}
	path := filepath.Join(t.TempDir(), "weir.toml")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `
[[shard]]
name = "lone"
slots = "0-8191"
nodes = ["127.0.0.1:%s"]

[[shard]]
name = "group"
slots = "8192-16383"
nodes = ["127.0.0.1:%s", "127.0.0.1:%s", "127.0.0.1:%s"]
`, ports...), 0o600))
	start := func(node int, shard string, args ...string) *launch.Server {
		return testserver.Weir(t, append(args, "--cluster", "--config", path, "--shard", shard, "--port", fmt.Sprint(ports[node]))...)
	}
	lone = start(0, "lone")
	voters = append(voters, start(1, "group", "--group-listen", "127.0.0.1:0"))
	require.NoError(t, voters[0].InitGroup())
	for node := 2; node < len(ports); node++ {
		voters = append(voters, start(node, "group", "--group-listen", "127.0.0.1:0", "--join", voters[0].GroupAddr()))
	}
	first, outsider := transcript.Dial(t, voters[0].Addr), transcript.Dial(t, lone.Addr)
	require.Eventually(t, func() bool {
		return strings.Contains(first.Do("INFO"), "group_voters:3") && strings.Count(outsider.Do("CLUSTER", "SHARDS"), "online") == len(ports)
	}, time.Minute, 10*time.Millisecond)
	run(t, testserver.WeirBinary(t), "cluster", "init", "--url", lone.URL)
	return lone, voters
}

// persist repeats a command until it is answered with a number, as an application would.
func (client clusterClient) persist(t *testing.T, command string) string {
	for deadline := time.Now().Add(time.Minute); ; {
		reply := client(command)
		if reply == "0" || reply == "1" {
			return reply
		}
		require.True(t, time.Now().Before(deadline), "%s: %s", command, reply)
	}
}

func TestClusterClientsLoseNothingThroughALeadersDeathAndAMove(t *testing.T) {
	t.Setenv("WEIR_GROUP_SECRET", "a secret for tests only")
	python, node := pythonWithRedis(t), nodeWithRedis(t)
	lone, voters := startShards(t)
	clients := map[string]clusterClient{
		"go-redis":  goRedisClient(t, lone.Addr),
		"redis-py":  lineClient(t, python, "testdata/cluster_client.py", lone.Addr),
		"ioredis":   lineClient(t, node, "testdata/cluster_client.cjs", lone.Addr),
		"redis-cli": redisCLI(t, lone.Addr),
	}
	var added []string
	exercise := func(stage string) {
		for _, key := range []string{"{b}lone", "{a}group"} {
			for name, client := range clients {
				client.persist(t, fmt.Sprintf("BF.ADD %s %s-%s", key, name, stage))
				added = append(added, fmt.Sprintf("%s %s-%s", key, name, stage))
				for _, keyAndItem := range added {
					require.Equal(t, "1", client.persist(t, "BF.EXISTS "+keyAndItem), "%s: %s", name, keyAndItem)
				}
				require.Equal(t, "0", client.persist(t, "BF.EXISTS {a}missing x"), name)
			}
		}
	}
	exercise("first")

	var leader, survivor *launch.Server
	require.Eventually(t, func() bool {
		for i, voter := range voters {
			if strings.HasPrefix(transcript.Dial(t, voter.Addr).Do("ROLE"), `[ $"master"`) {
				leader, survivor = voter, voters[(i+1)%len(voters)]
			}
		}
		return leader != nil
	}, time.Minute, 10*time.Millisecond)
	leader.Kill()
	exercise("after-death")

	run(t, testserver.WeirBinary(t), "migrate", "--slots", "0-4095", "--from", lone.URL, "--url", survivor.URL)
	exercise("after-move")
}
