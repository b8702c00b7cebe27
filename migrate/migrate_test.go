package migrate

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/dumpfixture"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
)

type pair struct {
	*testing.T
	from, to *redis.Client
}

func dial(t *testing.T, addr string, db int) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: addr, DB: db})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func newPair(t *testing.T) pair {
	return pair{t, dial(t, nodetest.Start(t).Addr(), 0), dial(t, nodetest.Start(t).Addr(), 0)}
}

func (p pair) do(server *redis.Client, args ...any) any {
	reply, err := server.Do(p.Context(), args...).Result()
	assert.NoError(p, err, args)
	return reply
}

func (p pair) plan(pattern string) *Migration {
	m, err := Plan(p.Context(), p.from, p.to, pattern)
	require.NoError(p, err)
	p.Cleanup(m.Close)
	return m
}

func run(ctx context.Context, m *Migration, options Options) (map[string]error, error) {
	outcomes := map[string]error{}
	options.Attempts, options.Done = 3, func(f Filter, err error) { outcomes[f.Key] = err }
	if options.Sent == nil {
		options.Sent = func(int) {}
	}
	return outcomes, m.Run(ctx, options)
}

func (p pair) migrate(options Options) map[string]error {
	outcomes, err := run(p.Context(), p.plan("*"), options)
	require.NoError(p, err)
	return outcomes
}

func (p pair) targetKeys() []string { return p.to.Keys(p.Context(), "*").Val() }

// onChunks acts during each of the first chunks sent.
func onChunks(count int, act func()) func(int) {
	return func(int) {
		count--
		if count >= 0 {
			act()
		}
	}
}

func TestCopiesEveryKindWithItsExpiry(t *testing.T) {
	const binary = "a\x00\xff\r\n{*"
	p := newPair(t)
	fixture := dumpfixture.Load(t, "../bloom/testdata/bf-scaled.json")
	for _, c := range fixture.Chunks {
		p.do(p.from, "BF.LOADCHUNK", "imported", c.Iterator, c.Data)
	}
	p.do(p.from, "BF.ADD", binary, "x")
	p.do(p.from, "CF.ADD", "", "x")
	p.do(p.from, "CF.RESERVE", "empty", 100)
	p.do(p.from, "EXPIRE", binary, 3600)

	assert.Equal(t, map[string]error{"imported": nil, binary: nil, "": nil, "empty": nil}, p.migrate(Options{}))
	assert.Len(t, p.targetKeys(), 4)
	assert.Equal(t, true, p.do(p.to, "BF.EXISTS", binary, "x"))
	assert.Equal(t, true, p.do(p.to, "CF.DEL", "", "x"))
	assert.Equal(t, []any{int64(1), string(fixture.Header())}, p.do(p.to, "BF.SCANDUMP", "imported", 0))
	assert.InDelta(t, 3600, p.do(p.to, "TTL", binary), 100)
	assert.EqualValues(t, -1, p.do(p.to, "TTL", "imported"))
}

func TestPlanMatchesKeysAndNamesOtherDatabases(t *testing.T) {
	p := newPair(t)
	for _, key := range []string{"users:1", "orders:1", temporaryPrefix + "users:"} {
		p.do(p.from, "BF.ADD", key, "x")
	}
	p.do(dial(t, p.from.Options().Addr, 3), "CF.ADD", "users:2", "x")
	p.do(dial(t, p.from.Options().Addr, 4), "CF.ADD", "orders:2", "x")
	m := p.plan("*users:*")
	require.Len(t, m.Filters, 1)
	assert.Equal(t, "users:1", m.Filters[0].Key)
	assert.Equal(t, []int{3}, m.OtherDatabases)
}

func TestOverwritesOnlyIfAsked(t *testing.T) {
	p := newPair(t)
	p.do(p.from, "BF.ADD", "k", "theirs")
	racing := onChunks(1, func() { p.do(p.to, "CF.ADD", "k", "ours") })
	for _, options := range []Options{{Sent: racing}, {}} {
		assert.ErrorIs(t, p.migrate(options)["k"], ErrExists)
		assert.Equal(t, true, p.do(p.to, "CF.EXISTS", "k", "ours"))
		assert.Equal(t, []string{"k"}, p.targetKeys())
	}
	p.do(p.to, "EXPIRE", "k", 3600)
	assert.NoError(t, p.migrate(Options{Replace: true})["k"])
	assert.Equal(t, true, p.do(p.to, "BF.EXISTS", "k", "theirs"))
	assert.EqualValues(t, -1, p.do(p.to, "TTL", "k"))
}

func TestRetriesAFilterThatChanged(t *testing.T) {
	for _, family := range []string{"BF", "CF"} {
		p := newPair(t)
		add := func() { p.do(p.from, family+".ADD", "k", "late") }
		p.do(p.from, family+".ADD", "k", "early")
		assert.ErrorIs(t, p.migrate(Options{Sent: onChunks(100, add)})["k"], ErrChanged)
		assert.Empty(t, p.targetKeys())

		chunks := 0
		assert.NoError(t, p.migrate(Options{Sent: func(int) {
			chunks++
			if chunks == 2 {
				p.do(p.from, family+".ADD", "k", "last")
			}
		}})["k"])
		assert.Equal(t, true, p.do(p.to, family+".EXISTS", "k", "last"))
		assert.Equal(t, []string{"k"}, p.targetKeys())
	}
}

func TestAWindowThatOnlyForgetsAfterTheCopyHasNotChanged(t *testing.T) {
	for name, test := range map[string]struct {
		later time.Duration
		add   string
	}{
		"one layer":             {later: 45 * time.Minute},
		"everything":            {later: 2 * time.Hour},
		"an add":                {add: "new"},
		"a renewal after a gap": {later: 2 * time.Hour, add: "recent"},
	} {
		t.Run(name, func(t *testing.T) {
			source, skip := nodetest.StartSkipping(t, nodetest.Config(t))
			p := pair{t, dial(t, source.Addr(), 0), dial(t, nodetest.Start(t).Addr(), 0)}
			p.do(p.from, "BF.INSERT", "k", "WINDOW", 3600, "ERROR", 1e-9, "ITEMS", "old")
			skip(30 * time.Minute)
			p.do(p.from, "BF.ADD", "k", "recent")
			err := p.plan("*").Run(t.Context(), Options{Attempts: 1, Sent: func(int) {}, Done: func(Filter, error) {
				if test.add == "" {
					p.do(p.from, "EXPIRE", "k", 1e6) // so that it is read again; an add must see to that itself
				}
				skip(test.later)
				if test.add != "" {
					p.do(p.from, "BF.ADD", "k", test.add)
				}
			}})
			if test.add == "" {
				assert.NoError(t, err)
			} else {
				assert.Equal(t, &OutdatedError{Keys: []string{"k"}}, err)
			}
		})
	}
}

func TestFailsIfTheSourceChangesAfterTheCopy(t *testing.T) {
	for name, test := range map[string]struct {
		commands [][]any
		outdated []string
	}{
		"add":            {[][]any{{"CF.ADD", "k", "y"}}, []string{"k"}},
		"add and delete": {[][]any{{"CF.ADD", "k", "y"}, {"CF.DEL", "k", "x"}}, []string{"k"}},
		"as many items":  {[][]any{{"CF.ADD", "new", "y"}, {"PEXPIRE", "new", 1e6}, {"RENAME", "new", "k"}}, []string{"k"}},
		"another kind":   {[][]any{{"DEL", "k"}, {"BF.ADD", "k", "x"}}, []string{"k"}},
		"deleted":        {[][]any{{"DEL", "k"}}, []string{"k"}},
		"later expiry":   {[][]any{{"EXPIRE", "k", 7200}}, []string{"k"}},
		"no expiry":      {[][]any{{"PERSIST", "k"}}, []string{"k"}},
		"a new filter":   {[][]any{{"BF.ADD", "new", "x"}}, []string{"new"}},
		"sooner expiry":  {[][]any{{"EXPIRE", "k", 1800}}, nil},
		"only a lookup":  {[][]any{{"CF.EXISTS", "k", "y"}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.do(p.from, "CF.ADD", "k", "x")
			p.do(p.from, "EXPIRE", "k", 3600)
			err := p.plan("*").Run(t.Context(), Options{Attempts: 1, Sent: func(int) {}, Done: func(Filter, error) {
				for _, command := range test.commands {
					p.do(p.from, command...)
				}
			}})
			if test.outdated == nil {
				assert.NoError(t, err)
			} else {
				assert.Equal(t, &OutdatedError{test.outdated}, err)
			}
		})
	}
}

// RedisBloom 2.2.6 sends each layer as one chunk, which may be past weir's limit on an argument.
func TestSplitsAChunkThatIsTooLarge(t *testing.T) {
	const size = 65 << 20
	p := newPair(t)
	header, err := binary.Append(nil, binary.LittleEndian, []uint64{0, size / 65, 0, 1})
	require.NoError(t, err)
	header = append(header, 65, 0, 20, 0, 1, 0)
	layer := strings.Repeat("0123456789abc", size/13)
	u := p.plan("*").newUpload(Filter{Key: "k", family: cuckooFamily}, func(int) {})
	require.NoError(t, u.load(t.Context(), func(yield func(chunk, error) bool) {
		_ = yield(chunk{1, string(header)}, nil) && yield(chunk{1 + size, layer}, nil)
	}))
	var loaded strings.Builder
	for c, err := range dump(t.Context(), p.to, Filter{Key: u.temporary, family: cuckooFamily}) {
		require.NoError(t, err)
		loaded.WriteString(c.data)
	}
	assert.Zero(t, strings.Compare(string(header)+layer, loaded.String()))
}

func TestReportsEachFilterThatCannotBeCopied(t *testing.T) {
	p := newPair(t)
	for _, key := range []string{"deleted", "fine"} {
		p.do(p.from, "BF.ADD", key, "x")
	}
	p.do(p.from, "BF.RESERVE", "large", 0.01, 2_000_000)
	p.do(p.from, "BF.LOADCHUNK", "partial", 1, dumpfixture.Load(t, "../bloom/testdata/bf-single.json").Header())
	p.do(p.to, "CONFIG", "SET", "maxmemory", "1mb")
	m := p.plan("*")
	p.do(p.from, "DEL", "deleted")
	outcomes, err := run(t.Context(), m, Options{})
	require.NoError(t, err)
	assert.ErrorIs(t, outcomes["deleted"], ErrGone)
	assert.ErrorContains(t, outcomes["large"], "the target: OOM")
	assert.ErrorContains(t, outcomes["partial"], "the source: ERR the filter is incomplete")
	assert.Equal(t, []string{"fine"}, p.targetKeys())
}

func TestInterruptionLeavesNothing(t *testing.T) {
	p := newPair(t)
	p.do(p.from, "BF.ADD", "k", "x")
	ctx, cancel := context.WithCancel(t.Context())
	outcomes, err := run(ctx, p.plan("*"), Options{Sent: onChunks(1, func() {
		// Were the process killed now, the copy would still go.
		assert.Greater(t, p.to.TTL(ctx, p.targetKeys()[0]).Val(), time.Minute)
		cancel()
	})})
	assert.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, outcomes)
	assert.Empty(t, p.targetKeys())
}

func TestRefusesToReplaceAFilterWithItself(t *testing.T) {
	p := newPair(t)
	p.to = p.from
	p.do(p.from, "BF.ADD", "k", "x")
	_, err := run(t.Context(), p.plan("*"), Options{Replace: true})
	assert.ErrorContains(t, err, "same database")
	assert.Equal(t, []string{"k"}, p.targetKeys())
}

func TestRedisAtEitherEnd(t *testing.T) {
	p := newPair(t)
	weir, plain := p.from, dial(t, testserver.Redis(t).Addr, 0)
	p.do(weir, "BF.ADD", "native", "x")
	p.do(plain, "SET", "text", "x")

	p.from, p.to = weir, plain
	assert.ErrorIs(t, p.migrate(Options{})["native"], ErrNative)
	p.from, p.to = plain, weir
	m := p.plan("*")
	assert.Empty(t, m.Filters)
	assert.Equal(t, 1, m.OtherKeys)
}

// asRedisBloom answers CF.SCANDUMP as RedisBloom does for a filter without items.
type asRedisBloom struct{}

func (asRedisBloom) DialHook(next redis.DialHook) redis.DialHook { return next }

func (asRedisBloom) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (asRedisBloom) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if !strings.EqualFold(cmd.Name(), "CF.SCANDUMP") {
			return next(ctx, cmd)
		}
		if reply, ok := cmd.(*redis.Cmd); ok {
			reply.SetVal([]any{int64(0), nil})
			return nil
		}
		return errors.New("unexpected kind of command")
	}
}

func TestMakesUpTheDumpOfAnEmptyCuckooFilter(t *testing.T) {
	p := newPair(t)
	fixture := dumpfixture.Load(t, "../cuckoo/testdata/cf-bucket-3.json")
	for _, c := range fixture.Chunks {
		p.do(p.from, "CF.LOADCHUNK", "k", c.Iterator, c.Data)
	}
	for _, item := range fixture.Inserted {
		p.do(p.from, "CF.DEL", "k", item)
	}
	p.from.AddHook(asRedisBloom{})
	require.NoError(t, p.migrate(Options{})["k"])
	want, got := p.from.CFInfo(t.Context(), "k").Val(), p.to.CFInfo(t.Context(), "k").Val()
	assert.Equal(t, want, got)
	assert.Equal(t, true, p.do(p.to, "CF.ADDNX", "k", fixture.Inserted[0]))
}
