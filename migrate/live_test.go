package migrate

import (
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
)

// liveMove is a test's source and target, and the move between them.
type liveMove struct {
	pair
	primary  *launch.Server
	shards   *redis.ClusterClient // if the target is a cluster
	options  Options
	stop     chan struct{}
	caughtUp chan struct{}
	ended    chan error
	outcomes sync.Map // each key's last
	copies   atomic.Int64
}

func newLiveMove(t *testing.T, redisArgs ...string) *liveMove {
	t.Parallel()
	addr, primary := startRedisBloom(t, redisArgs...)
	return &liveMove{pair: pair{t, dial(t, addr, 0), dial(t, nodetest.Start(t).Addr(), 0)}, primary: primary}
}

func (l *liveMove) begin(pattern string) {
	l.stop, l.caughtUp, l.ended = make(chan struct{}), make(chan struct{}), make(chan error, 1)
	options := LiveOptions{Options: l.options, Applied: func(int) {}}
	if options.Sent == nil {
		options.Sent = func(int) {}
	}
	options.Done = func(f Filter, err error) {
		l.outcomes.Store(f.Key, err)
		if err == nil {
			l.copies.Add(1)
		}
	}
	catchUp := sync.OnceFunc(func() { close(l.caughtUp) })
	options.Reached = func(Stage) { catchUp() }
	var target redis.UniversalClient = l.to
	if l.shards != nil {
		target = l.shards
	}
	m, err := Plan(l.Context(), l.from, target, pattern)
	require.NoError(l, err)
	l.Cleanup(m.Close)
	go func() { l.ended <- m.Follow(l.Context(), l.stop, options) }()
}

func (l *liveMove) catchUp(pattern string) {
	l.begin(pattern)
	select {
	case <-l.caughtUp:
	case err := <-l.ended:
		require.FailNow(l, "the move ended early", "%v", err)
	}
}

func (l *liveMove) finish() error {
	close(l.stop)
	return <-l.ended
}

func (l *liveMove) outcome(key string) error {
	outcome, _ := l.outcomes.Load(key)
	err, _ := outcome.(error)
	return err
}

// send takes commands whose words are separated by spaces, and which are separated by semicolons.
func (l *liveMove) send(server *redis.Client, commands string) {
	for command := range strings.SplitSeq(commands, ";") {
		l.do(server, words(command)...)
	}
}

func words(command string) (args []any) {
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	return args
}

func (l *liveMove) await(condition func() bool) {
	require.Eventually(l, condition, time.Minute, 5*time.Millisecond)
}

// contents gives a checksum of each filter's dump, and whether it expires.
func (l *liveMove) contents(server *redis.Client, pattern string) map[string]string {
	filters, _, err := (&node{client: server}).list(l.Context(), pattern)
	require.NoError(l, err)
	all := map[string]string{}
	for _, f := range filters {
		sum := crc32.NewIEEE()
		for c, err := range dump(l.Context(), server, f) {
			require.NoError(l, err)
			sum.Write([]byte(c.data))
		}
		all[f.Key] = fmt.Sprint(sum.Sum32(), server.TTL(l.Context(), f.Key).Val() > 0)
	}
	return all
}

func (l *liveMove) assertHolds(key string, items ...any) {
	kind := families[l.to.Type(l.Context(), key).Val()]
	found, err := l.to.Do(l.Context(), append([]any{kind.command("MEXISTS"), key}, items...)...).BoolSlice()
	require.NoError(l, err, key)
	assert.Equal(l, -1, slices.Index(found, false), "an item of %s reads as absent", key)
}

// A writer is an application, which remembers the adds that were acknowledged.
type writer struct {
	name   string
	server atomic.Pointer[redis.Client]
	rounds atomic.Int64
	added  map[string][]any
}

func (w *writer) round(l *liveMove, i int64) {
	server, item := w.server.Load(), fmt.Sprint(w.name, "-", i)
	fresh := fmt.Sprint("fresh:", i/50) // all writers make these, on either server
	pipe := server.Pipeline()
	if i%2 == 0 {
		pipe = server.TxPipeline()
	}
	for command := range strings.SplitSeq("BF.ADD bloom %; BF.MADD growing % %+; CF.ADD cuckoo %; CF.INSERT cuckoo ITEMS %- %--;"+
		"CF.DEL cuckoo %-; CF.ADDNX seen %; BF.INSERT "+fresh+" CAPACITY 128 ITEMS %; EXPIRE "+fresh+" 3600; CF.DEL cuckoo %--", ";") {
		pipe.Do(l.Context(), words(strings.ReplaceAll(command, "%", item))...)
	}
	keys := []string{"bloom", "growing", "cuckoo", "seen", fresh}
	if module() != "" && server == l.from {
		const script = `if redis.call('CF.ADD', KEYS[1], ARGV[1]) then redis.call('CF.ADD', KEYS[1], 'x') end return redis.call('CF.DEL', KEYS[1], 'x')`
		pipe.Eval(l.Context(), script, []string{"scripted"}, item)
		keys = append(keys, "scripted")
	}
	_, err := pipe.Exec(l.Context())
	assert.NoError(l, err)
	for _, key := range keys {
		w.added[key] = append(w.added[key], item)
	}
}

// startWriters keeps several writers busy on the source until stop is called.
func (l *liveMove) startWriters() (writers []*writer, stop func()) {
	l.send(l.from, "BF.RESERVE bloom 0.01 100000; CF.RESERVE cuckoo 16384; CF.RESERVE seen 16384; CF.RESERVE scripted 16384")
	var running sync.WaitGroup
	var stopping atomic.Bool
	for _, name := range []string{"a", "b", "c"} {
		w := &writer{name: name, added: map[string][]any{}}
		w.server.Store(l.from)
		writers = append(writers, w)
		running.Go(func() {
			for pace := time.Tick(writePause()); !stopping.Load() && !l.Failed(); <-pace {
				w.round(l, w.rounds.Add(1))
			}
		})
	}
	stop = func() {
		stopping.Store(true)
		running.Wait()
	}
	l.Cleanup(stop)
	l.awaitRounds(writers[0])
	return writers, stop
}

func writePause() time.Duration {
	if os.Getenv("WEIR_STRESS") == "1" {
		return time.Millisecond
	}
	return 10 * time.Millisecond
}

func (l *liveMove) awaitRounds(w *writer) {
	goal := w.rounds.Load() + int64(500*time.Millisecond/writePause())
	l.await(func() bool { return w.rounds.Load() > goal })
}

func TestLiveCopiesStayIdenticalUnderConstantWrites(t *testing.T) {
	l := newLiveMove(t)
	writers, stopWriters := l.startWriters()
	l.catchUp("*")
	l.awaitRounds(writers[0])
	assert.EqualValues(t, 1, l.do(dial(t, l.primary.Addr, 0), "CLIENT", "KILL", "TYPE", "replica"))
	l.awaitRounds(writers[0])
	stopWriters()
	require.NoError(t, l.finish())

	want, got := l.contents(l.from, "*"), l.contents(l.to, "*")
	assert.Len(t, want, int(l.copies.Load()), "each filter is copied once")
	// If a Bloom filter grows while it is read, only its items are sure to be the same.
	maps.DeleteFunc(want, func(key, _ string) bool { return key == "growing" || strings.HasPrefix(key, "fresh:") })
	assert.Subset(t, got, want)
	l.assertHoldsAll(writers)
}

func (l *liveMove) assertHoldsAll(writers []*writer) {
	adds := 0
	for _, w := range writers {
		for key, items := range w.added {
			l.assertHolds(key, items...)
			adds += len(items)
		}
	}
	l.Logf("%d acknowledged adds are present", adds)
}

func TestLiveCutOverLosesNoAdd(t *testing.T) {
	l := newLiveMove(t)
	writers, stopWriters := l.startWriters()
	l.catchUp("*")
	for _, w := range writers {
		w.server.Store(l.to)
		l.awaitRounds(w)
	}
	require.NoError(t, l.finish())
	stopWriters()
	l.assertHoldsAll(writers)
}

func TestLiveFollowsWhatHappensToKeys(t *testing.T) {
	l := newLiveMove(t)
	l.send(l.from, "BF.ADD k:deleted x; CF.ADD k:renamed x; BF.ADD k:rotated x; BF.ADD outside x; BF.ADD k:leaves x;"+
		"CF.RESERVE k:empty 64; BF.ADD k:lasts x; EXPIRE k:lasts 3600; BF.RESERVE k:full 0.01 2 NONSCALING; CF.ADD k:compact x")
	l.catchUp("k:*")
	l.send(l.from, "UNLINK k:deleted; RENAME k:renamed k:new; CF.ADD k:new y; DEL k:rotated; CF.ADD k:rotated y; RENAME outside k:enters;"+
		"RENAME k:leaves left; BF.ADD other x; CF.ADDNX k:empty x; CF.ADDNX k:empty x; CF.DEL k:empty never; PERSIST k:lasts; EXPIRE k:full 3600;"+
		"BF.MADD k:full a b c d; CF.COMPACT k:compact; BF.ADD k:brief x; DEL k:brief; CF.RESERVE k:reserved 64")
	if module() != "" {
		l.send(l.from, "BF.ADD k:text x; SET k:text x; BF.ADD k:moved x; MOVE k:moved 1; BF.ADD k:expired x; PEXPIRE k:expired 1")
		l.send(dial(t, l.from.Options().Addr, 1), "BF.ADD k:elsewhere x; BF.ADD k:arrives x; MOVE k:arrives 0; FLUSHDB")
		l.do(l.from, "RESTORE", "k:restored", 0, l.do(l.from, "DUMP", "k:new"))
	}
	require.NoError(t, l.finish())
	assert.Equal(t, l.contents(l.from, "k:*"), l.contents(l.to, "*"))
	assert.ErrorIs(t, l.outcome("k:deleted"), ErrGone)
}

func TestLiveReadsALargeBloomFilterBesideItsAdds(t *testing.T) {
	l := newLiveMove(t)
	l.send(l.from, "BF.RESERVE large 0.01 13000000")
	var items []any
	l.options.Sent = func(int) {
		items = append(items, len(items))
		l.do(l.from, "BF.ADD", "large", len(items)-1)
	}
	l.catchUp("*")
	require.NoError(t, l.finish())
	require.Len(t, items, 3)
	l.assertHolds("large", items...)
}

func TestLiveNeverUndoesAWriteToTheTarget(t *testing.T) {
	l := newLiveMove(t)
	l.send(l.from, "BF.ADD deleted old; BF.ADD extended old; CF.ADD rotated old; BF.ADD replaced old; CF.ADD alike old")
	l.catchUp("*")
	l.send(l.to, "BF.ADD deleted ours; EXPIRE extended 3600; CF.ADD rotated ours; BF.ADD replaced ours; CF.ADD both ours; CF.ADD alike same")
	l.send(l.from, "DEL deleted extended rotated; CF.ADD rotated theirs; CF.ADD both theirs; BF.ADD next theirs; RENAME next replaced;"+
		"CF.ADDNX alike same; CF.DEL alike same")
	assert.ErrorIs(t, l.finish(), ErrIncomplete)

	assert.ErrorIs(t, l.outcome("deleted"), ErrKept)
	assert.ErrorIs(t, l.outcome("replaced"), ErrConflict)
	l.assertHolds("deleted", "ours")
	l.assertHolds("extended", "old")
	l.assertHolds("replaced", "ours")
	l.assertHolds("rotated", "ours", "theirs")
	l.assertHolds("both", "ours", "theirs")
	l.assertHolds("alike", "same")
}

func TestLiveMergesAFilterThatBothServersCreated(t *testing.T) {
	l := newLiveMove(t)
	l.catchUp("*")
	l.send(l.to, "CF.ADD k ours")
	l.send(l.from, "CF.ADD k theirs")
	require.NoError(t, l.finish())
	l.assertHolds("k", "ours", "theirs")
}

func TestLiveIntoACluster(t *testing.T) {
	l := newLiveMove(t)
	config := nodetest.Config(t)
	config.Cluster = new(cluster.Options)
	l.to = dial(t, nodetest.StartWith(t, config).Addr(), 0)
	shards := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{l.to.Options().Addr}})
	defer shards.Close()
	l.shards = shards
	l.send(l.from, "BF.ADD a x; CF.ADD b x; CF.ADD c x")
	l.catchUp("*")
	l.send(l.from, "BF.ADD a y; CF.ADD b y; CF.DEL b x; RENAME c d")
	require.NoError(t, l.finish())
	assert.Equal(t, l.contents(l.from, "*"), l.contents(l.to, "*"))
}

func TestLiveOverwritesOnlyIfAsked(t *testing.T) {
	l := newLiveMove(t)
	l.send(l.from, "BF.ADD k theirs")
	l.send(l.to, "BF.ADD k ours")
	l.begin("*")
	assert.ErrorIs(t, <-l.ended, ErrIncomplete)
	assert.ErrorIs(t, l.outcome("k"), ErrExists)
	l.options.Replace = true
	l.catchUp("*")
	require.NoError(t, l.finish())
	assert.Equal(t, l.contents(l.from, "*"), l.contents(l.to, "*"))
}

func TestLiveFailsIfStoppedBeforeTheWriters(t *testing.T) {
	l := newLiveMove(t)
	l.startWriters()
	l.catchUp("bloom")
	assert.ErrorIs(t, l.finish(), ErrStillWritten)
}

func TestLiveKeepsItsCopiesIfTheSourceRestartsEmpty(t *testing.T) {
	l := newLiveMove(t)
	l.send(l.from, "BF.ADD k x")
	l.catchUp("*")
	require.NoError(t, l.primary.Restart())
	assert.ErrorContains(t, <-l.ended, "restart")
	l.assertHolds("k", "x")
}

func TestLiveAppliesTheAddsThatCameBeforeAFailure(t *testing.T) {
	l := newLiveMove(t)
	l.send(l.from, "BF.ADD k first")
	l.catchUp("*")
	_, err := l.from.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
		pipe.BFAdd(t.Context(), "k", "last")
		return pipe.FlushAll(t.Context()).Err()
	})
	require.NoError(t, err)
	assert.ErrorContains(t, <-l.ended, "FLUSHALL, which is not passed on")
	l.assertHolds("k", "first", "last")
}

func TestExpiriesFollowTheSourcesClock(t *testing.T) {
	f := &follower{clockAhead: -time.Hour}
	e := f.relative(edit{"PEXPIREAT", []string{fmt.Sprint(time.Now().UnixMilli())}})
	left, err := time.ParseDuration(e.args[0] + "ms")
	require.NoError(t, err)
	assert.Equal(t, "PEXPIRE", e.verb)
	assert.InDelta(t, 60, left.Minutes(), 1)
}

func TestLiveFailsIfTheTargetStops(t *testing.T) {
	l := newLiveMove(t)
	target := nodetest.Start(t)
	l.to = dial(t, target.Addr(), 0)
	l.catchUp("*")
	target.Stop()
	assert.ErrorContains(t, <-l.ended, "the target: ")
}

func TestLiveNeedsAPrimaryThatAllowsIt(t *testing.T) {
	l := &liveMove{pair: newPair(t)}
	l.begin("*")
	assert.ErrorContains(t, <-l.ended, "the source is weir")

	server := testserver.Redis(t, "--requirepass", "secret", "--repl-diskless-sync-delay", "0")
	l.from = redis.NewClient(&redis.Options{Addr: server.Addr, Password: "secret"})
	defer l.from.Close()
	l.catchUp("*")
	l.send(l.from, "SET text x")
	assert.EqualValues(t, 0, l.do(l.from, "WAIT", 1, 1), "a move is no copy of the data")
	require.NoError(t, l.finish())

	l.send(l.from, "ACL SETUSER default -psync")
	l.begin("*")
	assert.ErrorContains(t, <-l.ended, `a live move needs PSYNC and REPLCONF, and it answered "NOPERM`)
}
