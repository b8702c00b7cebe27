package follow_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/source"
	"github.com/weir/weir/source/follow"
)

const (
	patience = time.Minute
	poll     = 5 * time.Millisecond
)

// sets is a sink that keeps each table's keys exactly.
type sets struct {
	mu      sync.Mutex
	keys    map[int]map[string]bool
	index   uint64
	refusal error
}

func (s *sets) Add(table int, items [][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refusal != nil {
		return s.refusal
	}
	if s.keys[table] == nil {
		s.keys[table] = map[string]bool{}
	}
	for _, item := range items {
		s.keys[table][string(item)] = true
	}
	s.index++
	return nil
}

func (s *sets) Index() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.index
}

func (s *sets) refuse(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = err
}

func (s *sets) has(table int, key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys[table][key]
}

// database is a server, with its owner's connections and the URL that weir logs in by.
type database struct {
	*sql.DB
	url string
	// publication is what the specs name.
	publication string
}

func (d database) run(t *testing.T, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := d.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

func (d database) value(t *testing.T, query string) (value string) {
	t.Helper()
	require.NoError(t, d.QueryRowContext(t.Context(), query).Scan(&value))
	return value
}

func (d database) spec(t *testing.T, columns ...string) follow.Spec {
	t.Helper()
	spec := follow.Spec{URL: d.url, Publication: d.publication, MaxWait: patience}
	for _, text := range columns {
		column, err := follow.ParseColumn(text)
		require.NoError(t, err)
		spec.Columns = append(spec.Columns, column)
	}
	return spec
}

func (d database) check(t *testing.T, column string) error {
	t.Helper()
	tables, server := follow.Check(t.Context(), d.spec(t, column))
	return errors.Join(server, tables[0].Problem())
}

var fixes = regexp.MustCompile(`(?m)\b(ALTER|BEGIN|CREATE|GRANT|SET)\b.*;`)

// mend runs the SQL that a check of the column prints, which must name the cause and be all that is missing.
func (d database) mend(t *testing.T, column, cause string) {
	t.Helper()
	err := d.check(t, column)
	require.ErrorContains(t, err, cause)
	d.run(t, fixes.FindAllString(err.Error(), -1)...)
	require.NoError(t, d.check(t, column))
}

// follower stands in for a server: it keeps a stream's tables in sets.
type follower struct {
	database
	*follow.Stream
	sink *sets
}

// follow opens a stream, and loads every table.
func (d database) follow(t *testing.T, columns ...string) follower {
	t.Helper()
	f := d.open(t, columns...)
	for table := range columns {
		f.load(t, table)
	}
	return f
}

func (d database) open(t *testing.T, columns ...string) follower {
	t.Helper()
	sink := &sets{keys: map[int]map[string]bool{}}
	stream, err := follow.Open(t.Context(), d.spec(t, columns...), sink)
	require.NoError(t, err)
	t.Cleanup(stream.Close)
	return follower{d, stream, sink}
}

// load scans a table until a fence vouches for it.
func (f follower) load(t *testing.T, table int) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		scan, ok := f.Tables[table].Scan()
		require.True(c, ok, "%v", f.Tables[table].Doubt())
		rows, err := source.New(source.Spec{From: f.url, Follow: f.Tables[table].Name})
		require.NoError(c, err)
		_, err = rows.WithQuery(scan.Query).Read(t.Context(), func(items [][]byte) error { return f.sink.Add(table, items) }, nil)
		require.NoError(c, err)
		scan.Done()
		passage, err := f.Fence(t.Context())
		require.NoError(c, err)
		require.NoError(c, passage.Tables[table].Doubt)
	}, patience, poll)
}

func (f follower) fence(t *testing.T, table int) follow.Standing {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	passage, err := f.Fence(ctx)
	require.NoError(t, err)
	return passage.Tables[table]
}

// requireKeys checks that one fence brings the keys, with no doubt.
func (f follower) requireKeys(t *testing.T, table int, keys ...string) {
	t.Helper()
	require.NoError(t, f.fence(t, table).Doubt)
	for _, key := range keys {
		require.True(t, f.sink.has(table, key), "%q is missing", key)
	}
}

func (f follower) requireEnd(t *testing.T, cause string) {
	t.Helper()
	select {
	case <-f.Context().Done():
	case <-time.After(patience):
	}
	_, err := f.Fence(t.Context())
	require.ErrorContains(t, err, cause)
}

// testCommits inserts into a table whose key is the integer column id, and fences after each commit.
func (d database) testCommits(t *testing.T, table string) {
	f := d.follow(t, table+".id")
	for id := range 200 {
		d.run(t, fmt.Sprintf("INSERT INTO %s (id) VALUES (%d)", table, id))
		f.requireKeys(t, 0, fmt.Sprint(id))
	}
	d.run(t, "UPDATE "+table+" SET id = 1000 WHERE id = 7")
	f.requireKeys(t, 0, "1000")

	d.run(t, "DELETE FROM "+table+" WHERE id < 100")
	require.Eventually(t, func() bool { return f.Tables[0].Deleted() == 99 }, patience, poll)

	f.sink.refuse(errors.New("out of memory"))
	d.run(t, "INSERT INTO "+table+" (id) VALUES (2000)")
	require.ErrorContains(t, f.fence(t, 0).Doubt, "out of memory")
	f.sink.refuse(nil)
	f.load(t, 0)
	f.requireKeys(t, 0, "2000")
}

// testHiddenRow runs statements that give the first column a key with no row in the stream. The second is not affected.
func (d database) testHiddenRow(t *testing.T, column, other, key string, statements ...string) {
	f := d.follow(t, column, other)
	d.run(t, statements...)
	require.Error(t, f.fence(t, 0).Doubt)
	require.NoError(t, f.fence(t, 1).Doubt)
	f.load(t, 0)
	f.requireKeys(t, 0, key)
}
