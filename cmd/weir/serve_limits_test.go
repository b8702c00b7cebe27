package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
)

// underLimit returns a program that runs weir under one of prlimit's options.
func underLimit(t *testing.T, limit string) string {
	script := fmt.Sprintf("#!/bin/sh\nexec '%s' %s '%s' \"$@\"\n", testserver.Program(t, "prlimit"), limit, testserver.WeirBinary(t))
	path := filepath.Join(t.TempDir(), "weir")
	require.NoError(t, os.WriteFile(path, []byte(script), 0o700))
	return path
}

func eachMemoryLimit(t *testing.T, test func(t *testing.T, limited string)) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Log("not run: the race detector cannot start under a limit on address space")
		return
	}
	for _, limit := range []string{"--as=3000000000", "--data=800000000"} {
		t.Run(limit, func(t *testing.T) { test(t, underLimit(t, limit)) })
	}
}

func patientClient(t *testing.T, server *launch.Server) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: time.Minute, MaxRetries: -1})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestMaxmemoryFitsWhatCanBeMapped(t *testing.T) {
	eachMemoryLimit(t, func(t *testing.T, limited string) {
		server := testserver.WeirFrom(t, limited, "--maxmemory", "8gb")
		client, ctx := patientClient(t, server), t.Context()
		assert.Contains(t, server.Log(), "lowering maxmemory")
		assert.ErrorContains(t, client.ConfigSet(ctx, "maxmemory", "8gb").Err(), "this process may map")
		assert.NoError(t, client.ConfigSet(ctx, "maxmemory", client.ConfigGet(ctx, "maxmemory").Val()["maxmemory"]).Err())
		assert.ErrorContains(t, client.BFReserve(ctx, "huge", 0.0001, 1e9).Err(), "OOM")

		// Filters just over a huge page waste the most address space.
		filters := 0
		for ; ; filters++ {
			err := client.BFInsert(ctx, strconv.Itoa(filters), &redis.BFInsertOptions{Capacity: 1_700_000, Error: 0.01}, "item").Err()
			if err != nil {
				require.ErrorContains(t, err, "OOM")
				break
			}
		}
		require.Greater(t, filters, 50)
		require.NoError(t, server.Restart())
		assert.True(t, patientClient(t, server).BFExists(ctx, strconv.Itoa(filters-1), "item").Val())
	})
}

func TestFiltersThatCannotBeMappedStopWeirClearly(t *testing.T) {
	eachMemoryLimit(t, func(t *testing.T, limited string) {
		for filters, capacity := range map[int]int64{1: 1e9, 1500: 500_000} { // mapped, and on the Go heap
			server := testserver.Weir(t, "--maxmemory", "8gb")
			_, err := patientClient(t, server).Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
				for i := range filters {
					pipe.BFInsert(t.Context(), strconv.Itoa(i), &redis.BFInsertOptions{Capacity: capacity, Error: 0.0001}, "item")
				}
				return nil
			})
			require.NoError(t, err)

			unlimited := server.Program
			server.Program = limited
			err = server.Restart()
			require.ErrorContains(t, err, "the system refuses more memory for filters")
			assert.NotContains(t, err.Error(), "goroutine ")

			server.Program = unlimited
			require.NoError(t, server.Restart())
			assert.True(t, patientClient(t, server).BFExists(t.Context(), strconv.Itoa(filters-1), "item").Val())
			server.Kill()
		}
	})
}

func TestASidecarTooSmallForItsGroupHasAWayBack(t *testing.T) {
	t.Setenv(secretVariable, "correct horse battery staple")
	eachMemoryLimit(t, func(t *testing.T, limited string) {
		voter := testserver.Weir(t, "--group-listen", "127.0.0.1:0", "--maxmemory", "8gb")
		require.NoError(t, voter.InitGroup())
		client, ctx := patientClient(t, voter), t.Context()
		require.NoError(t, client.BFAdd(ctx, "kept", "item").Err())
		sidecar := testserver.WeirFrom(t, limited, "--group-listen", "127.0.0.1:0", "--join", voter.GroupAddr(), "--sidecar")
		awaitCurrent := func() {
			reader := patientClient(t, sidecar)
			require.Eventually(t, func() bool { return reader.BFCard(ctx, "kept").Val() == 1 }, time.Minute, 10*time.Millisecond)
		}
		awaitCurrent()

		require.NoError(t, client.BFReserve(ctx, "huge", 0.0001, 1e9).Err())
		require.Error(t, sidecar.Wait())
		assert.Contains(t, sidecar.Log(), "start this one on an empty directory")
		assert.NotContains(t, sidecar.Log(), "goroutine ")

		require.NoError(t, client.Del(ctx, "huge").Err())
		require.NoError(t, os.RemoveAll(sidecar.Dir))
		require.NoError(t, sidecar.Restart())
		awaitCurrent()
	})
}

func TestIdleConnectionsLeaveStorageItsDescriptors(t *testing.T) {
	server := testserver.WeirFrom(t, underLimit(t, "--nofile=256"), "--metrics-addr", "127.0.0.1:0")
	client, ctx := patientClient(t, server), t.Context()
	assert.Equal(t, "64", client.ConfigGet(ctx, "maxclients").Val()["maxclients"])
	metrics := regexp.MustCompile(`msg="serving metrics" address=(\S+)`).FindStringSubmatch(server.Log())[1]
	var idle []net.Conn
	for range 300 {
		for _, address := range []string{server.Addr, metrics} {
			conn, err := net.DialTimeout("tcp", address, time.Second)
			if err == nil { // The kernel's queue may be full.
				idle = append(idle, conn)
			}
		}
	}
	for i := range 100 { // Each snapshot makes new files.
		require.NoError(t, client.BFAdd(ctx, strconv.Itoa(i), "item").Err())
		require.NoError(t, client.Save(ctx).Err())
	}
	health, err := http.Get("http://" + metrics + "/healthz")
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, health.StatusCode)
	require.NoError(t, health.Body.Close())
	assert.NotContains(t, server.Log(), "too many open files")

	for _, conn := range idle {
		require.NoError(t, conn.Close())
	}
	later := patientClient(t, server)
	require.Eventually(t, func() bool { return later.BFExists(ctx, "99", "item").Val() }, time.Minute, 10*time.Millisecond)
}
