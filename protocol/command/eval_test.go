package command_test

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
	"github.com/weir/weir/internal/redisbloom"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/protocol/command"
)

// eval takes numkeys, the keys and the arguments in one string.
func eval(s *command.Session, source, rest string) string {
	args := [][]byte{[]byte("EVAL"), []byte(source)}
	for word := range strings.FieldsSeq(rest) {
		args = append(args, []byte(word))
	}
	s.Out.Bytes = nil
	s.Call(args...)
	return string(s.Out.Bytes)
}

func TestTheReadOnlyPasswordCannotWriteThroughAScript(t *testing.T) {
	env := newEnv(t, command.Options{})
	call(env.NewSession(command.Writer), "BF.ADD k a")
	reader, index := env.NewSession(command.Reader), env.Keyspace.Index()
	assert.Equal(t, ":1\r\n", eval(reader, "return redis.call(ARGV[1], KEYS[1], 'a')", "1 k BF.EXISTS"))
	for _, source := range []string{"redis.call('bf.add', 'k', 'b')", "redis.call('FLUSH' .. 'ALL')", "return redis.pcall('del', 'k')"} {
		assert.Regexp(t, "^-NOPERM", eval(reader, source, "0"))
	}
	for _, name := range []string{"config", "auth", "eval", "script", "guard.trust", "bf.rebuild", "shutdown"} {
		assert.Contains(t, eval(reader, "redis.call(ARGV[1], 'k')", "0 "+name), "scripts may not call")
	}
	assert.Regexp(t, "^-NOPERM", call(reader, "SCRIPT FLUSH"))
	assert.Regexp(t, "^-NOAUTH", eval(env.NewSession(command.Unauthenticated), "return 1", "0"))
	assert.Equal(t, index, env.Keyspace.Index())
}

func TestOnlyAScriptThatMayWriteIsLogged(t *testing.T) {
	env := newEnv(t, command.Options{})
	s := env.NewSession(command.Writer)
	assert.Equal(t, ":0\r\n", eval(s, "return redis.call('exists', 'k') + redis.call('bf.exists', 'k', 'a')", "0"))
	assert.Zero(t, env.Keyspace.Index())
	assert.Equal(t, ":2\r\n", eval(s, "return redis.call('bf.add', 'k', 'a') + redis.call('cf.add', 'c', 'a')", "0"))
	assert.EqualValues(t, 1, env.Keyspace.Index())
	assert.Contains(t, eval(s, "redis.call('del', unpack(redis.call('keys', '*')))", "0"), "a script that may write cannot call 'keys'")
}

func TestALoopOfLongCommandsEnds(t *testing.T) {
	s := newEnv(t, command.Options{}).NewSession(command.Writer)
	for _, source := range []string{
		"while true do redis.call('bf.reserve', 'k', 0.01, 1e8) redis.call('del', 'k') end",
		"redis.call('bf.reserve', 'small', 0.01, 1e6) while true do redis.call('copy', 'small', 'twin', 'replace') end",
	} {
		assert.Contains(t, eval(s, source, "0"), "more than 10 million steps")
	}
}

type countingStorage struct {
	command.Storage
	saves int
}

func (c *countingStorage) SaveSoon() { c.saves++ }

func TestCostlyScriptsBringASnapshotForward(t *testing.T) {
	storage := new(countingStorage)
	s := newEnv(t, command.Options{Storage: storage}).NewSession(command.Writer)
	for range 1000 {
		eval(s, "redis.call('bf.add', 'k', 1)", "0")
	}
	assert.Zero(t, storage.saves)
	for range 25 {
		eval(s, "while true do redis.call('del', 'k') redis.call('bf.reserve', 'k', 0.01, 1e8) end", "0")
	}
	assert.Equal(t, 1, storage.saves)
}

// RedisBloom's search for room walks all its iterations in even the smallest table, which took a loop many minutes.
func TestALoopOfSearchesInAFullCuckooFilterEnds(t *testing.T) {
	for _, iterations := range []uint16{500, math.MaxUint16} {
		s := newEnv(t, command.Options{}).NewSession(command.Writer)
		header, err := binary.Append(nil, binary.LittleEndian, redisbloom.CuckooHeader{Buckets: 4, Tables: 1, BucketSize: 2, MaxIterations: iterations})
		require.NoError(t, err)
		s.Call([]byte("CF.LOADCHUNK"), []byte("k"), []byte("1"), header)
		s.Call([]byte("CF.LOADCHUNK"), []byte("k"), []byte("9"), make([]byte, 8))
		require.Equal(t, "+OK\r\n+OK\r\n", string(s.Out.Bytes))
		source := "local items = string.rep(',', 199999) while true do redis.pcall('cf.bulkadd', 'k', 200000, ',', items) end"
		assert.Contains(t, eval(s, source, "0"), "more than 10 million steps")
	}
}

// Stored scripts branch on these replies, so none that has been released may change. See [filter.Entry.Rules].
func TestScriptsSeeTheRepliesThatTheyFirstSaw(t *testing.T) {
	const commands = `bf.reserve b 0.01 4; bf.reserve b 0.01 4; bf.reserve x 2 4; bf.add b 1; bf.madd b 1 2 3 4 5 6; bf.exists b 9;
		bf.insert i capacity 1 nonscaling items 1 2; bf.insert x nocreate items 1; bf.insert x nothing items 1; bf.mexists b 1 9;
		bf.insert v validatescaleto 1000000000000; bf.reserve w 0.01 100 window 60; bf.add w 1; bf.info w; bf.reserve huge 0.01 9000000000;
		bf.bulkadd b 2 , 7,8; bf.bulkexists b 2 , 7,9; bf.card b; bf.info b; bf.info b maxscaledcapacity; bf.info x; cf.add b 1;
		cf.reserve c 8 bucketsize 2; cf.add c 1; cf.addnx c 1; cf.insert c items 1 2; cf.insertnx c items 2 3; cf.exists c 1;
		cf.mexists c 1 9; cf.bulkadd c 1 , 4; cf.bulkexists c 1 , 4; cf.count c 1; cf.del c 1; cf.del x 1; cf.compact c; cf.info c;
		exists b x; type c; rename c d; rename c d; renamenx d b; copy d e; unlink e; del x; dbsize; memory usage b; memory usage d;
		expire b 100; ttl b; pexpire b 5000; pttl b; expireat b 9000000000; expiretime b; pexpireat b 9000000000001; pexpiretime b;
		expire b 9223372036854775; persist b; ping; echo a; select 1; flushdb; flushall; scan 0; set a b; bf.add b`
	s := newEnv(t, command.Options{}).NewSession(command.Writer)
	s.Out.RESP3 = true
	s.Call([]byte("EVAL"), []byte(`local replies = {}
		for version = 2, 3 do
			redis.setresp(version)
			for line in ARGV[1]:gmatch('[^;]+') do
				local words = {}
				for word in line:gmatch('%S+') do words[#words + 1] = word end
				replies[#replies + 1] = {words[1], (redis.pcall(unpack(words)))}
			end
		end
		return replies`), []byte("0"), []byte(commands))
	require.Regexp(t, `^\*`, string(s.Out.Bytes))
	assert.Equal(t, "755388ee30b3287d", fmt.Sprintf("%.8x", sha256.Sum256(s.Out.Bytes)), "%s", s.Out.Bytes)
}

// fencedSource follows the key "f", and adds an item to it at each fence unless it is lost.
type fencedSource struct {
	command.SourceGate
	env    *command.Env
	lost   bool
	fences int
}

func (*fencedSource) Follows() bool { return true }

func (*fencedSource) Open(_ uint8, name []byte) bool { return string(name) != "f" }

func (l *fencedSource) Wait(_ context.Context, keys []filter.Key) []filter.Key {
	l.fences++
	if l.lost {
		return keys
	}
	call(l.env.NewSession(command.Writer), fmt.Sprint("BF.ADD f late", l.fences))
	return nil
}

func TestScriptsPassTheSourcesGate(t *testing.T) {
	source := new(fencedSource)
	node := nodetest.Start(t)
	options := command.Options{Keyspace: node.Keyspace, Rebuilds: node.Rebuilds, SourceGate: source, Salt: func() uint64 { return 1 }}
	source.env = command.NewEnv(t.Context(), options, command.NewTable(command.Hosted{}))
	source.env.SetLoaded()
	s := source.env.NewSession(command.Writer)
	declaration := filter.Declaration{Settings: source.env.NewSettings(filter.Bloom), Follow: filter.Follow{Database: "db"}}
	_, err := node.Keyspace.Do(&filter.Declare{Key: filter.Key{Name: "f"}, Declaration: declaration})
	require.NoError(t, err)
	for _, line := range []string{"BF.REBUILD f BEGIN job", "BF.REBUILD f ADD job 0 old", "BF.REBUILD f COMMIT job 1"} {
		require.NotRegexp(t, "^-", call(s, line))
	}
	const (
		named   = "return redis.call('bf.exists', KEYS[1], ARGV[1])"
		unnamed = "return redis.call('bf.exists', 'f', ARGV[1])"
		write   = "redis.call('bf.add', 'other', 1) "
	)
	assert.Equal(t, ":1\r\n", eval(s, named, "1 f late1"))
	assert.Equal(t, ":1\r\n", eval(s, named, "1 f late1"))
	assert.Equal(t, 1, source.fences, "maybe needs no fence")
	assert.Equal(t, ":1\r\n", eval(s, write+named, "1 f late2"))
	assert.Equal(t, ":1\r\n", eval(s, unnamed, "0 late3"))
	assert.Equal(t, ":0\r\n", eval(s, named, "1 f never"))
	assert.Equal(t, ":0\r\n", eval(s, write+named, "1 f never"))
	assert.Equal(t, ":0\r\n", eval(s, unnamed, "0 never"))
	assert.Equal(t, ":1\r\n", eval(s, write+unnamed, "0 never"), "nobody could fence a key that the script did not name")

	source.lost = true
	for _, script := range []string{named, unnamed, write + named, "pcall(redis.call, 'bf.exists', 'f', 1) " + named} {
		assert.Equal(t, ":1\r\n", eval(s, script, "1 f never"), script)
	}
	assert.Equal(t, ":0\r\n", eval(s, write+named, "1 other never"))
}

func TestAScriptSaysNothingOfAnotherShardsKey(t *testing.T) {
	env := newEnv(t, command.Options{})
	claim := &filter.ChangeSlots{Step: filter.ClaimSlots}
	claim.Slots.Add(hashslot.Of("here"))
	_, err := env.Keyspace.Do(claim)
	require.NoError(t, err)
	s := env.NewSession(command.Writer)
	for _, start := range []string{"", "redis.call('bf.add', 'here', 1) "} {
		assert.Equal(t, ":0\r\n", eval(s, start+"return redis.call('bf.exists', 'here', 2)", "0"))
		assert.Contains(t, eval(s, start+"return redis.call('bf.exists', 'there', 2)", "0"), "non local key")
		assert.Contains(t, eval(s, start+"redis.call('select', 1)", "0"), "not allowed in cluster mode")
	}
}
