package protocol_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

// openToReaders is all that the read-only password may run. Any other command, however new, must be refused.
const openToReaders = `
	bf.exists bf.mexists bf.card bf.info bf.debug bf.scandump cf.exists cf.mexists cf.count cf.info cf.debug cf.scandump
	bf.bulkexists cf.bulkexists local.open dump weir.scandump
	eval evalsha eval_ro evalsha_ro script|exists script|kill script|load
	bf.rebuild cf.rebuild guard.wait guard.info weir.status weir.group|status readonly readwrite
	exists type keys scan dbsize memory|usage ttl pttl expiretime pexpiretime multi exec discard watch unwatch
	hello auth ping echo select reset quit lastsave time info module|list config|get slowlog|len
	role wait asking weir.shard|health weir.shard|status weir.shard|sizes weir.shard|keys cluster|slots cluster|shards cluster|nodes
	cluster|info cluster|myid cluster|keyslot cluster|countkeysinslot cluster|getkeysinslot
	latency|latest latency|history latency|histogram command|count command|list command|info command|docs command|getkeys
	client|id client|info client|getname client|setname client|setinfo client|no-evict client|no-touch
	client|tracking client|caching client|trackinginfo client|getredir`

// eachLeastCommand visits the shortest form of each command in COMMAND's reply.
func eachLeastCommand(commands []any, visit func(name string, flags []any, args []string)) {
	for _, entry := range commands {
		info := entry.([]any)
		if subcommands := info[9].([]any); len(subcommands) > 0 {
			eachLeastCommand(subcommands, visit)
			continue
		}
		name, arity := info[0].(string), info[1].(int64)
		args := strings.Split(name, "|")
		for int64(len(args)) < max(arity, -arity) {
			args = append(args, "1")
		}
		visit(name, info[2].([]any), args)
	}
}

func TestReadOnlyPasswordCanNeitherWriteNorAdminister(t *testing.T) {
	config := nodetest.Config(t)
	config.Password, config.ReadPassword = "full", "lookups"
	n := nodetest.StartWith(t, config)
	admin := redis.NewClient(&redis.Options{Addr: n.Addr(), Password: "full"})
	defer admin.Close()
	require.NoError(t, admin.BFAdd(t.Context(), "1", "1").Err())
	commands, err := admin.Do(t.Context(), "COMMAND").Slice()
	require.NoError(t, err)
	logIn := func() *transcript.Client {
		c := transcript.Dial(t, n.Addr())
		c.Expect("AUTH lookups", `+"OK"`)
		return c
	}
	before, refused := n.Keyspace.Index(), 0

	eachLeastCommand(commands, func(name string, flags []any, args []string) {
		if !slices.Contains(flags, "no_auth") {
			assert.Contains(t, transcript.Dial(t, n.Addr()).Do(args...), "NOAUTH", name)
		}
		if strings.HasSuffix(name, "|help") {
			return
		}
		c := logIn()
		if slices.Contains(strings.Fields(openToReaders), name) {
			assert.NotContains(t, c.Do(args...), "NOPERM", name)
			assert.NotContains(t, flags, "write", name)
			assert.NotContains(t, flags, "admin", name)
			return
		}
		refused++
		assert.Contains(t, c.Do(args...), "NOPERM", name)
		c.Expect("MULTI", `+"OK"`)
		assert.Contains(t, c.Do(args...), "NOPERM", name)
		c.Expect("EXEC", `-"EXECABORT"...`)
	})
	c := logIn()
	for _, action := range []string{"BEGIN job", "ADD job 0 x", "COMMIT job 0", "ABORT job", "KEEPALIVE job", "RUN"} {
		c.Expect("BF.REBUILD 1 "+action, `-"NOPERM"...`)
		c.Expect("CF.REBUILD 2 "+action, `-"NOPERM"...`)
	}
	c.Expect("BF.EXISTS 1 1", ":1")
	assert.Greater(t, refused, 30)
	assert.Equal(t, before, n.Keyspace.Index())

	failed := n.Server.Stats().FailedLogins
	c.Expect("AUTH wrong", `-"WRONGPASS"...`)
	c.Expect("AUTH other full", `-"WRONGPASS"...`)
	c.Expect("DEL 1", `-"NOPERM"...`)
	c.Expect("AUTH full", `+"OK"`)
	c.Expect("DEL 1", ":1")
	assert.Equal(t, failed+2, n.Server.Stats().FailedLogins)
}
