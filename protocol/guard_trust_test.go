package protocol_test

import (
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

func expectGuardTrust(t *testing.T, c *transcript.Client, trusted bool) {
	t.Helper()
	info, verdict := `$"trusted" :0`, `[ +"load" ]`
	if trusted {
		info, verdict = `$"trusted" :1`, `[ +"absent" ]`
	}
	assert.Contains(t, c.Do("GUARD.INFO", "k"), info)
	c.Expect("GUARD.CHECK k t stranger", verdict)
}

func TestGuardTrust(t *testing.T) {
	const (
		trust  = "BF.RESERVE k 0.000001 2 NONSCALING; BF.ADD k a; GUARD.TRUST k; "
		refuse = "!BF.MADD k b c d e f; "
		begin  = "BF.REBUILD k BEGIN job CAPACITY 1000; BF.REBUILD k ADD job 0 a b c d e f; "
		commit = "BF.REBUILD k COMMIT job 6; "
	)
	for script, trusted := range map[string]bool{ // ! marks a command that fails
		"BF.ADD k a":                                  false,
		"CF.ADD k a; GUARD.TRUST k; CF.DEL k a":       true,
		trust:                                         true,
		trust + "DEL k; BF.ADD k a":                   false,
		trust + "FLUSHALL; BF.ADD k a":                false,
		trust + "PEXPIREAT k 1; BF.ADD k a":           false,
		trust + refuse:                                false,
		trust + refuse + "GUARD.TRUST k":              true,
		trust + "!CF.ADD k b":                         false,
		trust + "RENAME k j; RENAME j k":              false,
		trust + "GUARD.DISTRUST k":                    false,
		trust + "GUARD.DISTRUST k; " + begin + commit: true,
		trust + begin + "GUARD.DISTRUST k; " + commit: false,
		trust + "RENAME k k":                          true,
		trust + "COPY k j":                            true,
		trust + "COPY k j; COPY j k REPLACE":          false,
		trust + "BF.ADD j a; RENAME j k":              false,
		trust + begin:                                 true,
		trust + refuse + begin + commit:               true,
		trust + begin + refuse + commit:               false,
		trust + begin + "BF.REBUILD k ABORT job":      true,
		begin:                                         false,
		begin + "!GUARD.TRUST k":                      false,
		begin + commit:                                true,

		"BF.RESERVE k 0.000001 1; BF.ADD k a; GUARD.TRUST k; CONFIG SET maxmemory 1; !BF.MADD k b c d e f g h i": false,
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			config := nodetest.Config(t)
			n := nodetest.StartWith(t, config)
			c := transcript.Dial(t, n.Addr())
			for command := range strings.SplitSeq(strings.TrimSuffix(script, "; "), "; ") {
				command, fails := strings.CutPrefix(command, "!")
				reply := c.Do(strings.Fields(command)...)
				assert.Equal(t, fails, strings.Contains(reply, `-"`), "%s: %s", command, reply)
			}
			expectGuardTrust(t, c, trusted)

			// First from the log alone, and then from a snapshot.
			config.FS = config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
			for range 2 {
				n = nodetest.StartWith(t, config)
				c = transcript.Dial(t, n.Addr())
				expectGuardTrust(t, c, trusted)
				c.Expect("SAVE", `+"OK"`)
				n.Stop()
			}
		})
	}
}

func TestGuardTrustUnderEverysec(t *testing.T) {
	config := nodetest.Config(t)
	config.EverySecond = true
	n := nodetest.StartWith(t, config)
	c := transcript.Dial(t, n.Addr())
	c.Expect("BF.ADD k a", ":1")
	c.Expect("GUARD.TRUST k", `+"OK"`)
	n.Stop()
	c = transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	expectGuardTrust(t, c, true)
	c.Expect("BF.ADD k b", ":1") // a write that a power cut could lose

	config.FS = config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
	for _, config.EverySecond = range []bool{false, true} {
		n = nodetest.StartWith(t, config)
		c = transcript.Dial(t, n.Addr())
		c.Expect("BF.EXISTS k a", ":1")
		expectGuardTrust(t, c, false)
		n.Stop()
	}
}

func TestGuardConfigOutlivesItsFilterAndARestart(t *testing.T) {
	config := nodetest.Config(t)
	c := transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	c.Expect("BF.ADD k a", ":1")
	c.Expect("GUARD.CONFIG k MISSING-TTL 0 LEASE 7 AUDIT 0", `+"OK"`)
	c.Expect("SAVE", `+"OK"`)
	c.Expect("GUARD.CONFIG k MAX-LOADS 9", `+"OK"`)
	c.Expect("GUARD.CONFIG other AUDIT 5", `+"OK"`)
	c.Expect("RENAME k j", `+"OK"`)

	config.FS = config.FS.(*crashfs.FS).CrashClone(vfs.CrashCloneCfg{})
	c = transcript.Dial(t, nodetest.StartWith(t, config).Addr())
	assert.Contains(t, c.Do("GUARD.INFO", "k"), `$"missing-ttl" :0 $"lease" :7 $"max-loads" :9`)
	assert.Contains(t, c.Do("GUARD.INFO", "j"), `$"missing-ttl" :60000 $"lease" :5000 $"max-loads" :64`)
	for key, audit := range map[string]string{"k": "0", "other": "5", "j": "1000"} {
		assert.Contains(t, c.Do("GUARD.INFO", key), `$"audit" :`+audit+" ")
	}

	c.Expect("CONFIG SET maxmemory 1", `+"OK"`)
	c.Expect("GUARD.CONFIG k LEASE 8", `+"OK"`)
	c.Expect("GUARD.CONFIG another LEASE 8", `-"OOM"...`)
}

func TestGuardRebuildClearsMarksAndVoidsLeases(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	c.Expect("BF.REBUILD k BEGIN job", "?")
	c.Expect("BF.REBUILD k ADD job 0 marked leased", "?")
	c.Expect("GUARD.CHECK k t marked leased", `[ +"load" +"load" ]`)
	c.Expect("GUARD.DONE k t MISSING marked", ":1")
	c.Expect("GUARD.CHECK k t marked", `[ +"absent" ]`)
	c.Expect("BF.REBUILD k COMMIT job 2", "?")
	c.Expect("GUARD.DONE k t MISSING leased", ":1")
	c.Expect("GUARD.CHECK k u marked leased stranger", `[ +"load" +"load" +"absent" ]`)
}
