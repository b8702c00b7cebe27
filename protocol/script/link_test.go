package script

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/protocol/resp"
)

func TestLinkingChangesNoResult(t *testing.T) {
	var pool Pool
	for source, want := range map[string]string{
		`local redis = {call = function() return 7 end} return redis.call('x')`:                                              ":7\r\n",
		`local function f(math) return math.floor end return f{floor = 7}`:                                                   ":7\r\n",
		`repeat local string = {len = true} until string.len == true return 7`:                                               ":7\r\n",
		`return {math.nothing == nil, math[1] == nil, math[redis.LOG_VERBOSE] == nil}`:                                       "*3\r\n:1\r\n:1\r\n:1\r\n",
		`return (KEYS[9] or math).floor(7.5)`:                                                                                ":7\r\n",
		`return math[KEYS[1] and 'ceil' or 'floor'](6.5)`:                                                                    ":7\r\n",
		`local function f() do local a, b = 1, 2 end return redis.LOG_NOTICE end return {f()}`:                               "*1\r\n:2\r\n",
		`return {_G.math == math, _G.math.floor == math.floor, ('').len == string.len}`:                                      "*3\r\n:1\r\n:1\r\n:1\r\n",
		`return {'(get)', _VERSION.len == string.len}`:                                                                       "*2\r\n$5\r\n(get)\r\n:1\r\n",
		`return {pcall(function() math = nil end) or 7, math.floor(1), KEYS[1], _G == _G['_G']}`:                             "*4\r\n:7\r\n:1\r\n$1\r\nk\r\n:1\r\n",
		`KEYS[1] = nil KEYS[3] = 7 setmetatable(KEYS, {__index = {6}}) local a, b = KEYS[1], KEYS[3] return {a, b, ARGV[1]}`: "*3\r\n:6\r\n:7\r\n$1\r\n1\r\n",
	} {
		assert.Equal(t, want, execute(&pool, compile(t, source), false).reply, source)
	}
}

func TestALibrarysFunctionTakesNoLookup(t *testing.T) {
	var pool Pool
	steps := func(source string) int { return execute(&pool, compile(t, source), false).steps }
	assert.Equal(t, steps(`local f = type return 1`)+1, steps(`local f = redis.call return 1`))
}

// echo answers each command with its last argument.
type echo struct{ recorder }

func (*echo) Call(args [][]byte, _ bool) ([]byte, int, error) {
	var out resp.Writer
	out.String(string(args[len(args)-1]))
	return out.Bytes, 0, nil
}

func TestListsAreMadeOnlyForScriptsThatCouldSeeThem(t *testing.T) {
	var pool Pool
	for _, row := range []struct {
		source, want string
		needsLists   bool
	}{
		{`return redis.call('x', KEYS[1])`, "k", false},
		{`local function f() return (redis.pcall('x', KEYS[1], 5, ARGV[2])) end return f()`, "two", false},
		{`return redis.pcall('x', ARGV[3]).err`, "ERR Lua redis lib command arguments must be strings or integers", false},
		{`local KEYS = {'mine'} return redis.call('x', KEYS[1])`, "mine", false},
		{`local redis = {call = function(_, key) return type(key) end} return redis.call('x', KEYS[1])`, "string", true},
		{`local function f(_, key) return type(key) end return (f or redis.call)('x', KEYS[1])`, "string", true},
		{`return redis.call('x', type(KEYS[1]))`, "string", true},
		{`return redis.call('x', KEYS[1] .. ARGV[1])`, "k1", true},
		{`(function() _G.KEYS[1] = 'changed' end)() return redis.call('x', KEYS[1])`, "changed", true},
		{`local call, key = redis.call, KEYS[1] return type(key)`, "string", true},
	} {
		var got, want resp.Writer
		program := compile(t, row.source)
		_, err := pool.Execute(Run{Program: program, Keys: [][]byte{[]byte("k")}, Args: bytes.Fields([]byte("1 two")), Host: new(echo)}, &got)
		require.NoError(t, err)
		want.String(row.want)
		assert.Equal(t, string(want.Bytes), string(got.Bytes), row.source)
		assert.Equal(t, row.needsLists, program.needsLists, row.source)
	}
}
