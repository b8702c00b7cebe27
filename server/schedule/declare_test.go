package schedule

import (
	"fmt"
	"os"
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

func (s *stage) add(key filter.Key, item string) {
	s.do(&filter.Add{Key: key, Settings: s.Defaults(filter.Bloom), Items: [][]byte{[]byte(item)}})
}

func TestALostFilterSaysMaybeAndKeepsAdds(t *testing.T) {
	other := filter.Key{Name: "other"}
	for name, loss := range map[string]filter.Mutation{
		"delete":      &filter.Delete{Keys: []filter.Key{orders}},
		"flush":       &filter.Flush{},
		"expiry":      &filter.Expire{Key: orders, Millis: 1},
		"rename away": &filter.Rename{Transfer: filter.Transfer{From: orders, To: other, Replace: true}},
		"rename onto": &filter.Rename{Transfer: filter.Transfer{From: other, To: orders, Replace: true}},
		"copy onto":   &filter.Copy{Transfer: filter.Transfer{From: other, To: orders, Replace: true}},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.do(&filter.Create{Key: other, Settings: s.Defaults(filter.Bloom)})
				s.start("")
				s.attemptsUntil(time.Minute)
				if name != "copy onto" {
					s.Keyspace.SetMaxMemory(1)
				}
				s.do(loss)
				assert.True(t, s.holds("never"))
				s.Keyspace.SetMaxMemory(1 << 30)
				s.add(orders, "meanwhile")
				assert.True(t, s.holds("never"))
				assert.Equal(t, "[1m1s]", s.attemptsUntil(2*time.Minute))
				assert.Equal(t, []bool{true, true, false}, []bool{s.holds("a"), s.holds("meanwhile"), s.holds("never")})
			})
		})
	}
}

func TestAnExportCannotReplaceLostAdds(t *testing.T) {
	for name, lose := range map[string]func(*stage){
		"delete":  func(s *stage) { s.add(orders, "recent"); s.do(&filter.Delete{Keys: []filter.Key{orders}}) },
		"flush":   func(s *stage) { s.add(orders, "recent"); s.do(&filter.Flush{}); s.do(&filter.Flush{}) },
		"restore": func(s *stage) { s.do(&filter.DistrustAll{OutdatesExports: true}); s.do(&filter.Flush{}) },
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				stop := s.start("")
				lose(s)
				s.attemptsUntil(time.Minute)
				assert.True(t, s.holds("recent"))
				assert.Contains(t, s.Jobs.Status(orders).LastError, feed.ErrOutdated.Error())
				stop()
				s.start("source-is-current = true")
				assert.False(t, s.holds("never"))
			})
		})
	}
}

func TestOnlyAChangeInWhatIsReadMakesAFilterIncomplete(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.start("")()
		s.attemptsUntil(time.Hour)
		require.NoError(t, os.Remove(s.path))
		s.start("every = '24h'\nmax-wait = '1m'")()
		assert.False(t, s.holds("never"))
		assert.Equal(t, "[]", s.attemptsUntil(2*time.Hour))
		s.start("lines = true")
		assert.True(t, s.holds("never"))
	})
}

func TestALiveSourceIsReadAgainAfterALongSilenceOrARestore(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		live, err := source.New(source.Spec{Exec: "true", Settle: 100 * time.Hour}) // so it never runs
		require.NoError(t, err)
		start := func() *Scheduler {
			scheduler, err := Start(s.Server, []Filter{{Key: orders, Source: live}})
			require.NoError(t, err)
			return scheduler
		}
		build := func() {
			id := rebuild.ID{Key: orders, Name: "by hand"}
			require.NoError(t, s.Jobs.Begin(id, rebuild.Options{}, s.Defaults(filter.Bloom)))
			require.NoError(t, s.Jobs.Commit(id, 0, rebuild.CommitOptions{Force: true}))
		}
		start().Stop()
		build()
		scheduler := start()
		s.attemptsUntil(time.Hour)
		scheduler.Stop()
		time.Sleep(maxSilence - heartbeatEvery - checkEvery)
		start().Stop()
		assert.False(t, s.holds("never"))

		time.Sleep(maxSilence + checkEvery)
		start().Stop()
		assert.True(t, s.holds("never"))

		build()
		s.do(&filter.DistrustAll{OutdatesExports: true})
		assert.True(t, s.holds("never"))
	})
}

func TestReplace(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.start("")
		replace := func(settings string) {
			filters, err := parse(fmt.Sprintf("[[filter]]\nkey = 'orders'\nfrom = %q\n%s", s.path, settings), FollowFlags{}, testEnvironment)
			require.NoError(t, err)
			require.NoError(t, s.scheduler.Replace(filters))
			synctest.Wait()
		}
		s.attemptsUntil(time.Minute)
		replace("")
		replace("every = '2m'")
		assert.Equal(t, "[2m0s]", s.attemptsUntil(3*time.Minute))
		replace("lines = true")
		assert.Equal(t, "[3m0s]", s.attemptsUntil(time.Hour))

		require.NoError(t, s.scheduler.Replace(nil))
		require.ErrorIs(t, s.Jobs.Run(orders, filter.Bloom), filter.ErrUndeclared)
		s.do(&filter.Flush{})
		assert.True(t, s.Keyspace.Empty())
	})
}

func TestAnOverdueRebuildIsReported(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.start("every = '10m'")
		s.export("")
		s.attemptsUntil(overdueAfter + 9*time.Minute)
		assert.False(t, s.Jobs.Status(orders).Overdue)
		s.attemptsUntil(overdueAfter + 11*time.Minute)
		assert.True(t, s.Jobs.Status(orders).Overdue)
		s.export("a\n")
		s.attemptsUntil(2 * time.Hour)
		assert.False(t, s.Jobs.Status(orders).Overdue)
	})
}
