package main

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

// liveStore is a database of ids.
type liveStore struct {
	flags  []string
	insert func(ctx context.Context, id int) error
	// prepare starts to insert an id, which the function that it returns commits.
	prepare func(id int) func() error
	// waits is whether the command says that it waits for an open transaction.
	waits bool
}

func TestRebuildFromLivePostgres(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	rebuildBesideWriters(t, liveSQLStore(t, "pgx", server.URL, server.URL))
}

func TestRebuildFromLiveMariaDB(t *testing.T) {
	t.Parallel()
	server := testserver.MariaDB(t)
	rebuildBesideWriters(t, liveSQLStore(t, "mysql", "root@tcp("+server.Addr+")/test", server.URL))
}

func TestRebuildFromLiveRedis(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	client := rebuildClient(t, server.URL)
	rebuildBesideWriters(t, liveStore{
		flags:  []string{"--from", server.URL, "--strip-prefix", "order:"},
		insert: func(ctx context.Context, id int) error { return client.Set(ctx, fmt.Sprint("order:", id), "", 0).Err() },
		prepare: func(id int) func() error {
			conn := client.Conn()
			require.NoError(t, conn.Do(t.Context(), "MULTI").Err())
			require.NoError(t, conn.Do(t.Context(), "SET", fmt.Sprint("order:", id), "").Err())
			return func() error { return conn.Do(t.Context(), "EXEC").Err() }
		},
	})
}

func liveSQLStore(t *testing.T, driver, dsn, url string) liveStore {
	db, err := sql.Open(driver, dsn)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	_, err = db.ExecContext(t.Context(), "CREATE TABLE orders (id bigint PRIMARY KEY)")
	require.NoError(t, err)
	statement := func(id int) string { return "INSERT INTO orders VALUES (" + strconv.Itoa(id) + ")" }
	return liveStore{
		flags: []string{"--from", url, "--query", "SELECT id FROM orders"},
		waits: true,
		insert: func(ctx context.Context, id int) error {
			_, err := db.ExecContext(ctx, statement(id))
			return err
		},
		prepare: func(id int) func() error {
			tx, err := db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			_, err = tx.ExecContext(t.Context(), statement(id))
			require.NoError(t, err)
			return tx.Commit
		},
	}
}

// rebuildBesideWriters has applications add each id and then store it. One adds
// its id before the job begins, and commits only once the job is under way.
func rebuildBesideWriters(t *testing.T, store liveStore) {
	const writers, oldRows, slow, deleted = 3, 200, -1, -2
	s, ctx := newRebuildServer(t), t.Context()
	ids := []any{slow}
	for id := range oldRows {
		require.NoError(t, store.insert(ctx, id))
		ids = append(ids, id)
	}
	require.NoError(t, s.client.BFMAdd(ctx, "orders", append(ids, deleted)...).Err())
	commitSlow := store.prepare(slow)

	var written [writers][]any
	var running sync.WaitGroup
	writing, stop := context.WithCancel(ctx)
	defer running.Wait()
	defer stop()
	for w := range writers {
		running.Go(func() {
			for id := oldRows + w; writing.Err() == nil; id += writers {
				if !assert.NoError(t, s.client.BFAdd(ctx, "orders", id).Err()) || !assert.NoError(t, store.insert(ctx, id)) {
					return
				}
				written[w] = append(written[w], id)
				assert.True(t, s.client.BFExists(ctx, "orders", written[w][len(written[w])/2]).Val())
			}
		})
	}

	cmd := s.command(append(store.flags, "--error", "0.000001", "--settle", "2s")...)
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	messages := bufio.NewReader(stderr)
	s.await("state", "receiving")
	for line := ""; store.waits && !strings.HasPrefix(line, "waiting for 1 open transaction"); {
		line, err = messages.ReadString('\n')
		require.NoError(t, err, "the command did not wait for the slow transaction")
	}
	require.NoError(t, commitSlow())
	rest, _ := io.ReadAll(messages)
	require.NoError(t, cmd.Wait(), "%s", rest)
	stop()
	running.Wait()

	ids = append(ids, slices.Concat(written[:]...)...)
	require.Greater(t, len(ids), 1+oldRows+writers)
	require.NoError(t, s.Restart())
	assert.Equal(t, -1, slices.Index(s.lookUp(ids...), false), "the place of an id that reads as absent")
	assert.Equal(t, []bool{false}, s.lookUp(deleted))
}
