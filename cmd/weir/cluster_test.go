package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
	"github.com/weir/weir/local"
)

const notReceived = `-"NOSLOT this shard has not received slot"...`

func TestAShardServesOnlyItsSlotsAndOnlyAfterInit(t *testing.T) {
	c := newTestCluster(t)
	c.start("0-8191", "8192-16383")
	c.a.Expect("BF.EXISTS "+low+" x", notReceived)
	c.a.Expect(`EVAL "return redis.call('BF.EXISTS', 'unnamed', 'x')" 0`, `-"NOSLOT"...`)
	assert.Contains(t, c.a.Do("CLUSTER", "INFO"), "cluster_state:fail")
	_, err := operate(t, "cluster", "status", "--url", c.a.url)
	require.ErrorContains(t, err, "weir cluster init")

	assert.Equal(t, "shard a took slots 0-8191\nshard b took slots 8192-16383\n", mustOperate(t, "cluster", "init", "--url", c.b.url))
	assert.Regexp(t, `a +0-8191 +0-8191 +-\n`, mustOperate(t, "cluster", "status", "--url", c.a.url))
	c.a.Expect("BF.ADD "+low+" x", ":1")
	for _, command := range []string{
		"BF.EXISTS %s x", "CF.COUNT %s x", "BF.ADD %s x", "EXISTS %s", "GUARD.CHECK %s token x", "GUARD.WAIT %s 0 x", "BF.REBUILD %s STATUS", "WATCH %s", "MEMORY USAGE %s",
		`EVAL "return 0" 1 %s`, "DUMP %s",
	} {
		c.b.Expect(fmt.Sprintf(command, low), c.a.moved(lowSlot))
	}
	c.a.Expect("MULTI", `+"OK"`)
	c.a.Expect("BF.ADD "+high+" x", c.b.moved(highSlot))
	c.a.Expect("EXEC", `-"EXECABORT"...`)

	c.a.restart()
	c.a.Expect("BF.MEXISTS "+low+" x y", "[ :1 :0 ]")
	c.a.Expect("SAVE", `+"OK"`)
	c.a.restart()
	c.a.Expect("BF.MEXISTS "+low+" x y", "[ :1 :0 ]")
}

func TestAnEditOfTheFileAloneGivesNoShardASlot(t *testing.T) {
	c := startHalves(t)
	c.a.Expect("BF.ADD "+low+" x", ":1")
	c.divide("", "0-16383")
	c.a.Expect("BF.EXISTS "+low+" y", c.b.moved(lowSlot))
	c.b.Expect("BF.EXISTS "+low+" x", notReceived)
	c.b.Expect("BF.ADD "+low+" z", notReceived)
	_, err := operate(t, "cluster", "init", "--url", c.b.url)
	require.ErrorContains(t, err, "initialized before")
	_, err = operate(t, "cluster", "init", "--force", "--url", c.b.url)
	require.ErrorContains(t, err, "on some shard already")

	c.mustMove("0-8191", c.a, c.b)
	c.b.Expect("BF.MEXISTS "+low+" x y", "[ :1 :0 ]")
	mustOperate(t, "cluster", "status", "--url", c.a.url)
}

func TestABadFileChangesNothingOnReload(t *testing.T) {
	c := startHalves(t)
	c.write("0-8192", "8192-16383")
	require.ErrorContains(t, c.a.Reload(), `slot 8192 is given to "a" too`)
	require.NoError(t, os.WriteFile(c.path, nil, 0o600))
	require.ErrorContains(t, c.a.Reload(), `no [[shard]] named "a"`)
	c.a.Expect("BF.EXISTS "+high+" x", c.b.moved(highSlot))
}

func TestAShardThatLostItsDiskSaysNothingUntilItIsForced(t *testing.T) {
	c := startHalves(t)
	c.b.Expect("BF.ADD "+high+" x", ":1")
	c.b.loseDisk()
	c.b.Expect("BF.EXISTS "+high+" x", notReceived)
	_, err := operate(t, "migrate", "--from", c.a.url, "--url", "redis://"+nodetest.Start(t).Addr())
	require.ErrorContains(t, err, "does not serve all of its slots")
	_, err = operate(t, "cluster", "init", "--url", c.b.url)
	require.ErrorContains(t, err, "initialized before")
	assert.Equal(t, "shard b took slots 8192-16383\n", mustOperate(t, "cluster", "init", "--force", "--url", c.b.url))
	c.b.Expect("BF.ADD "+high+" x", ":1")
}

func TestSlotsThatAnOldBackupBroughtBackAreDropped(t *testing.T) {
	c := startHalves(t)
	c.a.Expect("BF.ADD "+low+" x", ":1")
	c.a.Stop()
	backup := c.a.config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
	c.a.start()
	c.mustMove("0-4095", c.a, c.b)
	c.b.Expect("BF.ADD "+low+" later", ":1")
	c.a.Stop()
	c.a.config.FS = backup
	c.a.start()

	_, err := operate(t, "cluster", "drop", "--url", c.b.url)
	require.ErrorContains(t, err, "this copy is the newer one")
	c.divide("4096-8191", "0-4095,8192-16383")
	_, err = operate(t, "cluster", "status", "--url", c.a.url)
	require.ErrorContains(t, err, "both hold slots 0-4095")
	_, err = c.move("0-4095", c.a, c.b)
	require.ErrorContains(t, err, "both hold slots 0-4095")
	_, err = operate(t, "cluster", "drop", "--url", c.b.url)
	require.ErrorContains(t, err, "has no slot that another shard holds and is given")

	assert.Equal(t, "dropped slots 0-4095, which shard b holds\n", mustOperate(t, "cluster", "drop", "--url", c.a.url))
	c.a.restart()
	c.a.Expect("DBSIZE", ":0")
	mustOperate(t, "cluster", "status", "--url", c.a.url)
	c.mustMove("0-4095", c.b, c.a)
	c.a.Expect("BF.EXISTS "+low+" later", ":1")
}

func TestAClientOnAUnixSocketReachesOtherShardsOverTLS(t *testing.T) {
	c := newTestCluster(t)
	cert, key := selfSigned(t)
	secure, err := accessConfig(t, "--tls-cert-file", cert, "--tls-key-file", key)
	require.NoError(t, err)
	c.a.config.TLS, c.b.config.TLS, c.a.config.UnixSocket = secure.TLS, secure.TLS, nodetest.SocketPath(t)
	c.start("0-8191", "8192-16383")
	socket := "unix://" + c.a.config.UnixSocket
	mustOperate(t, "cluster", "init", "--url", socket, "--cacert", cert)

	shared, err := local.Open(t.Context(), socket, high)
	require.NoError(t, err)
	defer shared.Close()
	_, err = shared.Contains(t.Context(), []byte("x"))
	require.ErrorContains(t, err, "unknown authority")
}

func TestAShardsDataIsNotServedAsAWholeKeyspace(t *testing.T) {
	c := startHalves(t)
	c.a.Stop()
	config := c.a.config
	config.Cluster = nil
	alone := transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	alone.Expect("BF.EXISTS "+high+" x", `-"NOSLOT this data is one shard of a cluster"...`)
}

func TestAServerWithFiltersBecomesTheFirstShard(t *testing.T) {
	c := newTestCluster(t)
	alone := nodetest.StartWith(t, c.a.config)
	transcript.Dial(t, alone.Addr()).Expect("BF.ADD "+high+" x", ":1")
	alone.Stop()
	c.start("0-8191", "8192-16383")
	_, err := operate(t, "cluster", "init", "--url", c.b.url)
	require.ErrorContains(t, err, `shard "a" has filters outside its slots`)
	c.b.Expect("BF.EXISTS "+high+" x", notReceived)

	c.divide("0-16383", "")
	mustOperate(t, "cluster", "init", "--url", c.b.url)
	c.mustMove("8192-16383", c.a, c.b)
	c.b.Expect("BF.EXISTS "+high+" x", ":1")
}

func TestCommandsFindTheShardOfTheirKey(t *testing.T) {
	c := startHalves(t)
	ids := filepath.Join(t.TempDir(), "ids.txt")
	require.NoError(t, os.WriteFile(ids, []byte("alice\nbob\n"), 0o600))
	mustOperate(t, "rebuild", high, "--from", ids, "--url", c.a.url)
	mustOperate(t, "verify", high, "--from", ids, "--url", c.a.url)
	assert.Contains(t, mustOperate(t, "status", "--url", c.b.url), high)
	exported := filepath.Join(t.TempDir(), "exported")
	mustOperate(t, "export", high, exported, "--url", c.a.url)
	mustOperate(t, "import", "{b}imported", exported, "--url", c.b.url)
	c.a.Expect("BF.EXISTS {b}imported alice", ":1")

	plain := nodetest.Start(t)
	transcript.Dial(t, plain.Addr()).Expect("BF.ADD "+low+" x", ":1")
	transcript.Dial(t, plain.Addr()).Expect("CF.ADD {a}other x", ":1")
	mustOperate(t, "migrate", "--from", "redis://"+plain.Addr(), "--url", c.a.url)
	c.a.Expect("BF.EXISTS "+low+" x", ":1")
	c.b.Expect("CF.EXISTS {a}other x", ":1")

	merged := nodetest.Start(t)
	mustOperate(t, "migrate", "--from", c.a.url, "--url", "redis://"+merged.Addr())
	transcript.Dial(t, merged.Addr()).Expect("DBSIZE", ":4")
}

func TestServeRefusesFlagsThatContradictTheFile(t *testing.T) {
	c := newTestCluster(t)
	c.write("0-16383", "")
	for refusal, args := range map[string][]string{
		"must be started with --cluster and --shard": {"--config", c.path},
		`no [[shard]] named "z"`:                     {"--config", c.path, "--cluster", "--shard", "z"},
		`no [[shard]] named "a"`:                     {"--cluster", "--shard", "a"},
		"need --cluster":                             {"--config", c.path, "--shard", "a"},
		"that clients can reach":                     {"--cluster", "--cluster-advertise", "0.0.0.0:6390"},
	} {
		_, err := operate(t, append([]string{"serve", "--port", "0", "--dir", t.TempDir()}, args...)...)
		assert.ErrorContains(t, err, refusal)
	}
}
