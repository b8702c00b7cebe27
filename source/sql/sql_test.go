package sql_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/source"
)

// database is a real server with a table named orders.
type database struct {
	*sql.DB
	url string
}

func openDatabase(t *testing.T, db *sql.DB, url string) database {
	db.SetMaxIdleConns(0) // so that closing a session disconnects it
	t.Cleanup(func() { _ = db.Close() })
	d := database{db, url}
	d.run(t, "CREATE TABLE orders (id bigint PRIMARY KEY)")
	return d
}

func (d database) spec(query string) source.Spec { return source.Spec{From: d.url, Query: query} }

func (d database) as(user string) database {
	scheme, _, _ := strings.Cut(d.url, "://")
	_, address, _ := strings.Cut(d.url, "@")
	return database{d.DB, scheme + "://" + user + "@" + address}
}

// session runs statements on a new connection, and leaves it open.
func (d database) session(t *testing.T, statements ...string) *sql.Conn {
	t.Helper()
	conn, err := d.Conn(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	execute(t, conn, statements...)
	return conn
}

func (d database) run(t *testing.T, statements ...string) {
	t.Helper()
	require.NoError(t, d.session(t, statements...).Close())
}

func execute(t *testing.T, conn *sql.Conn, statements ...string) {
	t.Helper()
	for _, statement := range statements {
		_, err := conn.ExecContext(t.Context(), statement)
		require.NoError(t, err, statement)
	}
}

// assertWaitsFor takes one step each time the source names someone new that it waits for.
func (d database) assertWaitsFor(t *testing.T, id string, steps ...func()) {
	t.Helper()
	items, _, err := sourcetest.ReadWatching(t, d.spec("SELECT id FROM orders"), func(phase string) {
		if strings.HasPrefix(phase, "waiting for 1 open transaction (") && len(steps) > 0 {
			steps[0]()
			steps = steps[1:]
		}
	})
	require.NoError(t, err)
	assert.Empty(t, steps)
	assert.Contains(t, items, id)
}

// assertChecksAgain makes a replica of the server just before the query, as if a proxy had sent the query to one.
func (d database) assertChecksAgain(t *testing.T, demote, message string) {
	t.Helper()
	_, _, err := sourcetest.ReadWatching(t, d.spec("SELECT 1"), func(phase string) {
		if phase == source.PhaseReading {
			d.run(t, demote)
		}
	})
	assert.ErrorContains(t, err, message)
}

func (d database) testTransactions(t *testing.T) {
	slow := d.session(t, "BEGIN", "INSERT INTO orders VALUES (1)")
	impatient := d.spec("SELECT id FROM orders")
	impatient.MaxWait = time.Nanosecond
	sourcetest.AssertRefused(t, impatient, "gave up after waiting 1ns for ")
	var later *sql.Conn
	d.assertWaitsFor(t, "1", func() {
		later = d.session(t, "BEGIN", "INSERT INTO orders VALUES (-1)") // began after the job: not awaited
		execute(t, slow, "COMMIT")
	})
	execute(t, later, "ROLLBACK")

	execute(t, slow, "BEGIN", "SELECT * FROM orders")
	current := d.spec("SELECT id FROM orders")
	current.IsCurrent = true
	sourcetest.AssertItems(t, current, "1")
	d.assertWaitsFor(t, "2",
		func() { execute(t, slow, "INSERT INTO orders VALUES (2)") },
		func() { execute(t, slow, "COMMIT") })
}

// testBusyWriters checks that each id is either read, or was announced after the read began.
func (d database) testBusyWriters(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	const writers = 3
	announced, done := make(chan string, writers), make(chan struct{})
	begun := make(chan struct{})
	for writer := range writers {
		conn := d.session(t)
		go func() {
			defer func() { done <- struct{}{} }()
			for id := 1000 + writer; ctx.Err() == nil; id += writers {
				_, err1 := conn.ExecContext(t.Context(), "BEGIN")
				_, err2 := conn.ExecContext(t.Context(), fmt.Sprintf("INSERT INTO orders VALUES (%d)", id))
				if id < 1000+writers {
					announced <- fmt.Sprint(id)
					<-begun
				}
				_, err3 := conn.ExecContext(t.Context(), "COMMIT")
				assert.Equal(t, []error{nil, nil, nil}, []error{err1, err2, err3})
			}
		}()
	}
	want := []string{<-announced, <-announced, <-announced}
	release := sync.OnceFunc(func() { close(begun) })
	items, _, err := sourcetest.ReadWatching(t, d.spec("SELECT id FROM orders"), func(phase string) {
		if strings.Contains(phase, "open transaction") {
			release()
		}
	})
	release()
	stop()
	for range writers {
		<-done
	}
	require.NoError(t, err)
	assert.Subset(t, items, want)
}

func (d database) testColumns(t *testing.T) {
	two := d.spec("SELECT 1 AS id, 'a' AS name")
	sourcetest.AssertRefused(t, two, `the columns "id", "name"`)
	two.Column = "NAME"
	sourcetest.AssertItems(t, two, "a")
	two.Column = "sku"
	sourcetest.AssertRefused(t, two, `no column "sku"`)
	summary := sourcetest.AssertItems(t, d.spec("SELECT '' UNION ALL SELECT NULL UNION ALL SELECT ' é';"), "", " é")
	assert.EqualValues(t, 1, summary.Nulls)
}

// testCancel cancels a query that sends no rows, once the server shows it as running.
func (d database) testCancel(t *testing.T, sleep, countSleepers string) {
	hasSleepers := func(want int) func() bool {
		return func() bool {
			var n int
			return d.QueryRowContext(t.Context(), countSleepers).Scan(&n) == nil && n == want
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		assert.Eventually(t, hasSleepers(1), time.Minute, 10*time.Millisecond)
		cancel()
	}()
	_, err := sourcetest.New(t, d.spec(sleep)).Read(ctx, nil, nil)
	assert.ErrorIs(t, err, context.Canceled)
	assert.Eventually(t, hasSleepers(0), time.Minute, 10*time.Millisecond)
}
