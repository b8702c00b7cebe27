package script

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/protocol/resp"
)

var errStop = errors.New("the host says stop")

// recorder answers each command with the number of them so far.
type recorder struct{ calls []string }

func (r *recorder) Call(args [][]byte, _ bool) ([]byte, int, error) {
	r.calls = append(r.calls, string(args[0]))
	if string(args[0]) == "stop" {
		return nil, 0, errStop
	}
	return fmt.Appendf(nil, ":%d\r\n", len(r.calls)), 0, nil
}

func (*recorder) Log(slog.Level, string) {}

func (*recorder) Pause() {}

type outcome struct {
	reply string
	steps int
	calls []string
	err   error
}

func execute(pool *Pool, program *Program, brief bool) outcome {
	var out resp.Writer
	var host recorder
	run := Run{Program: program, Keys: [][]byte{[]byte("k")}, Args: bytes.Fields([]byte("1 two")), Seed: 7, Host: &host, Brief: brief}
	steps, err := pool.Execute(run, &out)
	return outcome{string(out.Bytes), steps, host.calls, err}
}

func compile(t *testing.T, source string) *Program {
	t.Helper()
	program, err := Compile([]byte(source))
	require.NoError(t, err, source)
	return program
}

const (
	tooManySteps = "-ERR the script took more than 10 million steps"
	tooManyBytes = "-ERR the script allocated more than 64 MiB"
)

// runaways would each take minutes or gigabytes if their work went uncounted.
var runaways = [][2]string{
	{`while true do end`, tooManySteps},
	{`local s = 'x' for i = 1, 40 do s = s .. s end`, tooManyBytes},
	{`return string.rep('x', 1e12)`, tooManyBytes},
	{`local function f() return f() end f()`, tooManySteps},
	{`while true do pcall(function() while true do end end) end`, tooManySteps},
	{`xpcall(function() ('x'):rep(1e9) end, function() return 1 end) return 1`, tooManyBytes},
	{`local t = {} for i = 1, 1e9 do t = {t} end`, tooManyBytes},
	{`local t = {} for i = 1, 1e9 do t[i * 1000] = i end`, tooManyBytes},
	{`local f while true do local g = f f = function() return g end end`, tooManyBytes},
	{`return ('a'):rep(40):find(('a?'):rep(40) .. ('a'):rep(40) .. 'b')`, tooManySteps},
	{`return ('a'):rep(1e6):find(('a'):rep(1e5) .. 'b', 1, true)`, tooManySteps},
	{`local s = ('x'):rep(1e5) return (s:gsub('x', s))`, tooManyBytes},
	{`local s, t = ('x'):rep(1e6), {} for i = 1, 1000 do t[i] = s end return table.concat(t)`, tooManyBytes},
	{`local a, b = ('x'):rep(1e6), ('x'):rep(1e6) while a == b do end`, tooManySteps},
	{`local s, t = ('x'):rep(1e6), {} while true do t[s] = 1 end`, tooManySteps},
	{`local s = ('1'):rep(1e6) while true do local n = s + 1 end`, tooManySteps},
	{`local t = {} for i = 1, 1e5 do t[i] = i end for i = 1, 1e5 do t[i] = nil end while true do next(t) end`, tooManySteps},
	{`local t = {} table.insert(t, -2e9, 1)`, tooManySteps},
	{`local function f(...) while true do select('#', ...) end end f(unpack({}, 1, 8000))`, tooManyBytes},
	{`local t = {('x'):rep(1e4)} for i = 1, 60 do t = {t, t} end return t`, tooManyBytes},
	{`local t = {('x'):rep(1e4)} for i = 1, 60 do t = {t, t} end return cjson.encode(t)`, tooManyBytes},
	{`while true do local n = 1.1 ^ 1.1 end`, tooManySteps},
	{`local function f() return 1 + f() end f()`, "-ERR user_script:1: stack overflow"},
	{`local function f() assert(pcall(f)) end f()`, "-ERR user_script:1: user_script:1:"},
	{`local t = setmetatable({}, {__index = function(t, k) return t[k] end}) return t.x`, "-ERR user_script:1: stack overflow"},
	{`local function f(...) return f(1, ...) end f(unpack({}, 1, 8000))`, tooManyBytes},
	{`return cjson.decode(('['):rep(1e5))`, "-ERR user_script:1: Expected valid JSON"},
	{`return ('x'):find(('x?'):rep(1e5))`, "-ERR user_script:1: pattern too complex"},
}

func TestRunawaysEndWithAnError(t *testing.T) {
	var pool Pool
	for i, row := range runaways {
		if i > 0 && row[1] == tooManySteps && os.Getenv("WEIR_STRESS") != "1" {
			continue // each takes seconds under the race detector
		}
		result := execute(&pool, compile(t, row[0]), false)
		require.NoError(t, result.err)
		assert.True(t, strings.HasPrefix(result.reply, row[1]), "%s\ngave %.200s", row[0], result.reply)
	}
	cycle := execute(&pool, compile(t, `local t = {} t[1] = t return t`), false)
	assert.Equal(t, strings.Repeat("*1\r\n", maxValueDepth)+"-ERR reached lua stack limit\r\n", cycle.reply)
}

func TestSourcesPastTheLimitsAreRefused(t *testing.T) {
	for source, want := range map[string]string{
		strings.Repeat(" ", MaxSourceSize+1):                              "longer than 64 KiB",
		"return " + strings.Repeat("{", 9000) + strings.Repeat("}", 9000): "too many syntax levels",
		"return 1" + strings.Repeat("+1", 9000):                           "too many syntax levels",
		"return {" + strings.Repeat("1,", 26000) + "}":                    "too many items",
		"::a:: goto a": "no goto",
		"\x1bLua":      "Error compiling script",
	} {
		_, err := Compile([]byte(source))
		assert.ErrorContains(t, err, want)
	}
}

func TestThereIsNoWayOut(t *testing.T) {
	var pool Pool
	for name := range strings.FieldsSeq(`io os debug package require module dofile loadfile load loadstring
		coroutine channel print collectgarbage getfenv setfenv newproxy`) {
		assert.Contains(t, execute(&pool, compile(t, "return "+name), false).reply, "nonexistent global variable '"+name+"'")
	}
}

func TestNothingOutlivesARun(t *testing.T) {
	var pool Pool
	probe := compile(t, `local seen = {tostring({}), math.random(1000), redis.call('x'), #KEYS, type(ARGV.rep), ('x'):upper(), false}
		for _, library in ipairs{_G, string, table, math, redis, cjson, bit} do
			for name in pairs(library) do seen[#seen + 1] = name end
		end
		return seen`)
	first := execute(&pool, probe, false)
	for _, source := range []string{
		`x = 1`, `type = nil`, `_G.x = 1`, `rawset(_G, 'x', 1)`, `setmetatable(_G, nil)`, `getmetatable(_G).__index = nil`,
		`string.upper = nil`, `getmetatable('').__index.upper = nil`, `table.insert(math, 1)`, `rawset(redis, 'call', 1)`,
		`setmetatable({}, {__newindex = string}).upper = 1`, `setmetatable('', {})`, `setmetatable(cjson.null, {})`, `KEYS = {}`,
	} {
		assert.Regexp(t, "^-ERR", execute(&pool, compile(t, source), false).reply, source)
	}
	execute(&pool, compile(t, `KEYS[2] = 1 setmetatable(ARGV, {__index = string}) redis.setresp(3) math.randomseed(1) tostring({})`), false)
	assert.Equal(t, first, execute(&pool, probe, false))
}

func TestAHaltCannotBeCaught(t *testing.T) {
	var pool Pool
	stopped := execute(&pool, compile(t, `pcall(pcall, redis.pcall, 'stop') redis.call('after')`), false)
	assert.ErrorIs(t, stopped.err, errStop)
	assert.Equal(t, []string{"stop"}, stopped.calls)

	long := compile(t, `local t = {} for i = 1, 1e4 do t[i] = i end return t`)
	brief := execute(&pool, long, true)
	assert.ErrorIs(t, brief.err, ErrNotBrief)
	assert.Empty(t, brief.reply)
	assert.Regexp(t, `^\*10000\r`, execute(&pool, long, false).reply)
}

func TestAFaultInTheInterpreterEndsOnlyTheScript(t *testing.T) {
	var pool Pool
	damaged := compile(t, `pcall(function() return 1 end) redis.call('after')`)
	damaged.main.FunctionPrototypes[0].Code = nil
	result := execute(&pool, damaged, false)
	assert.Regexp(t, "^-ERR the interpreter failed", result.reply)
	assert.Empty(t, result.calls)
	assert.Equal(t, ":1\r\n", execute(&pool, compile(t, `return 1`), false).reply)
}

func TestProgramsKnowTheirCommands(t *testing.T) {
	program := compile(t, `redis.log(redis.LOG_DEBUG, 'x') return redis.call('a', redis.pcall("b"))`)
	assert.ElementsMatch(t, []string{"a", "b"}, program.Commands)
	assert.False(t, program.CallsOthers)
	for _, source := range []string{
		`redis.call(ARGV[1])`, `local r = redis`, `pcall(redis.call, 'a')`, `_G.redis.call('a')`, `redis[ARGV[1]]('a')`, `redis:call()`,
	} {
		assert.True(t, compile(t, source).CallsOthers, source)
	}
}

func TestTheCacheIsBounded(t *testing.T) {
	var cache Cache
	var last *Program
	for i := range 60 {
		var err error
		last, err = cache.Load(fmt.Appendf(nil, "%s return %d", strings.Repeat("type(function() end) ", 200), i))
		require.NoError(t, err)
	}
	assert.Same(t, last, cache.Find([]byte(last.SHA)))
	assert.LessOrEqual(t, cache.size, maxCacheSize)
	assert.Less(t, len(cache.bySHA), 60)
	assert.Len(t, cache.bySource, len(cache.bySHA))
}

func TestSeriesAgreeWithPackageMath(t *testing.T) {
	m, random := newMachine(), rand.New(rand.NewPCG(1, 2))
	m.Host = new(recorder)
	for range 200 {
		x, y := math.Exp(40*random.Float64()-20), 20*random.Float64()-10
		assert.InEpsilon(t, math.Log(x), m.log(x, wide(1)), 1e-15)
		assert.InEpsilon(t, math.Exp(y), m.exp(y), 1e-15)
		assert.InEpsilon(t, math.Pow(x, y), m.power(x, y), 1e-13)
	}
}

// recordedScripts are those of the transcripts.
func recordedScripts(t testing.TB) (sources []string) {
	for _, name := range []string{"lua", "scripts"} {
		text, err := os.ReadFile("../testdata/" + name + ".txt")
		require.NoError(t, err)
		for _, match := range regexp.MustCompile(`> EVAL ("(?:[^"\\]|\\.)*")`).FindAllSubmatch(text, -1) {
			source, err := strconv.Unquote(string(match[1]))
			require.NoError(t, err)
			sources = append(sources, source)
		}
	}
	return sources
}

// FuzzScripts checks that a script does the same on an interpreter that has run others as on a new one.
func FuzzScripts(f *testing.F) {
	for _, source := range recordedScripts(f) {
		f.Add(source)
	}
	var used Pool
	f.Fuzz(func(t *testing.T, source string) {
		program, err := Compile([]byte(source))
		if err != nil {
			return
		}
		result := execute(&used, program, true)
		require.NotContains(t, result.reply, errInterpreter.Error())
		require.Equal(t, execute(new(Pool), program, true), result)
	})
}

func FuzzPatternsAndJSON(f *testing.F) {
	f.Add(`{"a": [1, "(b)"]}`, `%f[%w](%a+)()[^%]-]*%b()%1.-$`)
	program, err := Compile([]byte(`local s, p = ARGV[1], ARGV[2]
		pcall(string.find, s, p) pcall(string.gsub, s, p, p) pcall(string.format, p, s, 1.5) tonumber(s)
		pcall(function() for _ in s:gmatch(p) do end end)
		pcall(function() cjson.encode(cjson.decode(s)) end)
		return 1`))
	require.NoError(f, err)
	var pool Pool
	f.Fuzz(func(t *testing.T, subject, pattern string) {
		var out resp.Writer
		_, err := pool.Execute(Run{Program: program, Args: [][]byte{[]byte(subject), []byte(pattern)}, Host: new(recorder), Brief: true}, &out)
		if !errors.Is(err, ErrNotBrief) {
			require.Equal(t, ":1\r\n", string(out.Bytes))
		}
	})
}
