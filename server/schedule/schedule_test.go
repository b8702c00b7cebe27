package schedule

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/source"
	"github.com/weir/weir/source/feed"
)

var orders = filter.Key{Name: "orders"}

// stage is a server that stores nothing, and runs on synctest's clock, which starts at midnight UTC.
type stage struct {
	Server
	t     *testing.T
	path  string
	zero  time.Time
	mu    sync.Mutex
	index uint64
	began []time.Duration

	scheduler *Scheduler
}

func (s *stage) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if begin, ok := entry.Mutations[0].(*filter.BeginRebuild); ok && !begin.DeclareOnly {
		s.began = append(s.began, time.Since(s.zero))
	}
	s.index++
	s.Keyspace.Apply(s.index, entry, observe)
	return nil
}

func (*stage) Store(*filter.Snapshot) error { return nil }
func (*stage) Spool() (filter.Spool, error) { return nil, errors.ErrUnsupported }

func onStage(t *testing.T, test func(*testing.T, *stage)) {
	synctest.Test(t, func(t *testing.T) {
		s := &stage{t: t, path: filepath.Join(t.TempDir(), "ids.txt"), zero: time.Now()}
		s.Keyspace, s.Logger = filter.New(s, 1<<30, time.Now), slog.New(slog.DiscardHandler)
		s.Jobs = rebuild.New(s.Keyspace, s.Logger, func() uint64 { return 1 })
		s.Defaults = func(kind filter.Kind) filter.Settings {
			return filter.Settings{Kind: kind, Capacity: 100, ErrorRate: 1e-6, Expansion: 2}
		}
		t.Cleanup(s.Jobs.Close)
		s.export("a\nb\n")
		test(t, s)
	})
}

func (s *stage) export(text string) { require.NoError(s.t, os.WriteFile(s.path, []byte(text), 0o600)) }

func (s *stage) start(settings string) (stop func()) {
	filters, err := parse(fmt.Sprintf("[[filter]]\nkey = 'orders'\nfrom = %q\n%s", s.path, settings), FollowFlags{}, testEnvironment)
	require.NoError(s.t, err)
	s.scheduler, err = Start(s.Server, filters)
	require.NoError(s.t, err)
	s.t.Cleanup(s.scheduler.Stop)
	synctest.Wait()
	return s.scheduler.Stop
}

// attemptsUntil lets time pass, and returns when each attempt since the last call began.
func (s *stage) attemptsUntil(at time.Duration) string {
	time.Sleep(at - time.Since(s.zero))
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	began := s.began
	s.began = nil
	return fmt.Sprint(began)
}

func (s *stage) do(m filter.Mutation) {
	_, err := s.Keyspace.Do(m)
	require.NoError(s.t, err)
}

func (s *stage) holds(item string) bool {
	found := make([]bool, 1)
	s.Keyspace.Read(func(v filter.View) { require.NoError(s.t, v.At(orders).Lookup([][]byte{[]byte(item)}, found)) })
	return found[0]
}

func TestIntervalSurvivesRestarts(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		stop := s.start("every = '10m'")
		assert.Equal(t, "[0s 10m0s]", s.attemptsUntil(15*time.Minute))
		stop()
		stop = s.start("every = '10m'")
		assert.Equal(t, "[20m0s]", s.attemptsUntil(25*time.Minute))
		stop()
		s.attemptsUntil(55 * time.Minute)
		s.start("every = '10m'")
		assert.Equal(t, "[55m0s 1h5m0s]", s.attemptsUntil(70*time.Minute), "overdue, so once at the start")
	})
}

func TestCron(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.start("cron = 'CRON_TZ=UTC 30 1,2 * * *'")
		s.export("b\nc\n")
		assert.Equal(t, "[0s 1h30m0s 2h30m0s]", s.attemptsUntil(4*time.Hour))
		assert.False(t, s.holds("a"))
		assert.True(t, s.holds("c"))
	})
}

func TestFailuresBackOffWhileTheOldFilterServes(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.start("every = '1m'")
		s.export("")
		assert.Equal(t, "[0s 1m0s 1m5s 1m15s 1m35s 2m15s 3m15s]", s.attemptsUntil(4*time.Minute))
		assert.Contains(t, s.Jobs.Status(orders).LastError, "the source has 0 items, and the old filter 2")
		assert.True(t, s.holds("a"))
		s.export("c\n")
		assert.Equal(t, "[4m15s 5m15s]", s.attemptsUntil(6*time.Minute))
		assert.Empty(t, s.Jobs.Status(orders).LastError)
	})
}

func TestUnbuiltUntilTheSourceWorks(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		require.NoError(t, os.Remove(s.path))
		s.start("")
		assert.True(t, s.holds("never"))
		assert.Contains(t, s.Jobs.Status(orders).LastError, "no such file")
		s.export("a\n")
		assert.Equal(t, "[0s 5s]", s.attemptsUntil(time.Minute))
		assert.False(t, s.holds("never"))
	})
}

func TestDeletedFilterComesBack(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.start("every = '24h'")
		s.attemptsUntil(time.Minute)
		s.do(&filter.Flush{})
		assert.Equal(t, "[1m1s]", s.attemptsUntil(2*time.Minute))
		assert.True(t, s.holds("a"))
	})
}

func TestRun(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.start("")
		s.attemptsUntil(time.Minute)
		s.export("b\nc\n")
		require.NoError(t, s.Jobs.Run(orders, filter.Bloom))
		assert.Equal(t, "[1m0s]", s.attemptsUntil(2*time.Minute))
		assert.True(t, s.holds("c"))
		require.ErrorIs(t, s.Jobs.Run(orders, filter.Cuckoo), filter.ErrWrongKind)

		s.do(&filter.Add{Key: orders, Items: [][]byte{[]byte("recent")}})
		require.NoError(t, s.Jobs.Run(orders, filter.Bloom))
		synctest.Wait()
		assert.Contains(t, s.Jobs.Status(orders).LastError, feed.ErrOutdated.Error())
		assert.True(t, s.holds("recent"))
	})
}

func TestOtherKindOfFilterIsReportedAndLeftAlone(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.do(&filter.Add{Key: orders, Settings: s.Defaults(filter.Bloom), Items: [][]byte{[]byte("mine")}})
		s.start("kind = 'cuckoo'")
		assert.Equal(t, filter.ErrWrongKind.Error(), s.Jobs.Status(orders).LastError)
		assert.True(t, s.holds("mine"))
	})
}

func TestWaitsForAnIdleJobToExpire(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.start("every = '1m'")()
		id := rebuild.ID{Key: orders, Name: "script"}
		require.NoError(t, s.Jobs.Begin(id, rebuild.Options{}, s.Defaults(filter.Bloom)))
		s.start("every = '1m'")
		s.attemptsUntil(time.Minute + time.Second/2)
		require.ErrorIs(t, s.Jobs.Run(orders, filter.Bloom), rebuild.ErrBusy)
		_, err := s.Jobs.Add(id, 0, nil)
		require.NoError(t, err)
		assert.Equal(t, "[16m1s]", s.attemptsUntil(17*time.Minute))
	})
}

func TestSlowSourceIsKeptAliveAndStopsPromptly(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		slow, err := source.New(source.Spec{Exec: "true", Settle: time.Hour})
		require.NoError(t, err)
		scheduler, err := Start(s.Server, []Filter{{Key: orders, Source: slow}})
		require.NoError(t, err)
		assert.Equal(t, "[0s]", s.attemptsUntil(2*rebuild.IdleLimit))
		assert.True(t, s.Jobs.Status(orders).Running)
		scheduler.Stop()
		assert.Equal(t, 2*rebuild.IdleLimit, time.Since(s.zero))
		assert.Equal(t, "the server is stopping", s.Jobs.Status(orders).LastError)
	})
}
