package rebuild

import (
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/persist"
)

var orders = filter.Key{Name: "orders"}

// server is a keyspace and its jobs, on a file system that can lose power.
type server struct {
	*persist.Store
	t        *testing.T
	fs       *crashfs.FS
	keyspace *filter.Keyspace
	jobs     *Jobs
	id       ID
	now      atomic.Int64
	// onStaged runs between storing a staged filter and installing it.
	onStaged func()
	// onInstall runs just before an Install is logged.
	onInstall func()
	spoolErr  error
}

// hookedLog lets a test act in the middle of a commit.
type hookedLog struct {
	filter.Log
	s *server
}

func (l hookedLog) Store(snapshot *filter.Snapshot) error {
	err := l.Log.Store(snapshot)
	if snapshot.Header == nil && l.s.onStaged != nil {
		l.s.onStaged()
	}
	return err
}

func (l hookedLog) Append(entry *filter.Entry, observe func(*filter.Tx)) error {
	for _, m := range entry.Mutations {
		if _, installs := m.(*filter.Install); installs && l.s.onInstall != nil {
			l.s.onInstall()
		}
	}
	return l.Log.Append(entry, observe)
}

func (l hookedLog) Spool() (filter.Spool, error) {
	if l.s.spoolErr != nil {
		return nil, l.s.spoolErr
	}
	return l.Log.Spool()
}

func eachKind(t *testing.T, test func(*testing.T, *server)) {
	for _, kind := range []filter.Kind{filter.Bloom, filter.Cuckoo} {
		t.Run(kind.String(), func(t *testing.T) { test(t, start(t, crashfs.New(), kind)) })
	}
}

func startBloom(t *testing.T) *server { return start(t, crashfs.New(), filter.Bloom) }

func start(t *testing.T, fs *crashfs.FS, kind filter.Kind) *server {
	logger := slog.New(slog.DiscardHandler)
	store, err := persist.Open(persist.Options{Dir: "data", FS: fs, Logger: logger})
	require.NoError(t, err)
	s := &server{Store: store, t: t, fs: fs, id: ID{orders, kind, "nightly"}}
	s.now.Store(1e12)
	s.keyspace = filter.New(hookedLog{store, s}, 1<<30, func() time.Time { return time.UnixMilli(s.now.Load()) })
	require.NoError(t, store.Recover(t.Context(), s.keyspace))
	s.jobs = New(s.keyspace, logger, func() uint64 { return 42 })
	t.Cleanup(func() {
		s.jobs.Close()
		require.NoError(t, store.Close())
		s.keyspace.Close()
	})
	return s
}

func (s *server) disk() *crashfs.FS { return s.fs.CrashClone(vfs.CrashCloneCfg{}) }

func (s *server) afterCrash() *server { return start(s.t, s.disk(), s.id.Kind) }

func items(prefix string, n int) [][]byte {
	list := make([][]byte, n)
	for i := range list {
		list[i] = fmt.Appendf(nil, "%s%d", prefix, i)
	}
	return list
}

func (s *server) defaults() filter.Settings {
	return filter.Settings{Kind: s.id.Kind, Capacity: 1000, ErrorRate: 1e-6, Expansion: 2}
}

func (s *server) do(m filter.Mutation) {
	_, err := s.keyspace.Do(m)
	require.NoError(s.t, err)
}

func (s *server) add(items [][]byte) {
	s.do(&filter.Add{Key: orders, Settings: s.defaults(), MaxTables: 32, Items: items})
}

// begin opens the job, and sends it the source.
func (s *server) begin(source [][]byte) {
	require.NoError(s.t, s.jobs.Begin(s.id, Options{}, s.defaults()))
	received, err := s.jobs.Add(s.id, 0, source)
	require.NoError(s.t, err)
	require.EqualValues(s.t, len(source), received)
}

func (s *server) commit(count int) error { return s.jobs.Commit(s.id, uint64(count), CommitOptions{}) }

func read[T any](s *server, get func(*filter.Filter) T) (value T) {
	s.keyspace.Read(func(v filter.View) { value = get(v.At(orders)) })
	return value
}

// found counts the items that read as present.
func (s *server) found(items [][]byte) (n int) {
	answers := make([]bool, len(items))
	require.NoError(s.t, read(s, func(f *filter.Filter) error { return f.Lookup(items, answers) }))
	for _, found := range answers {
		if found {
			n++
		}
	}
	return n
}

func (s *server) requireHolds(lists ...[][]byte) {
	s.t.Helper()
	for _, list := range lists {
		require.Equal(s.t, len(list), s.found(list), "%s...", list[0])
	}
}

func (s *server) usedMemory() (used int64) {
	s.keyspace.Read(func(v filter.View) { used = v.UsedMemory() })
	return used
}
