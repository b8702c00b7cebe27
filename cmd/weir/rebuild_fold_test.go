package main

import (
	"database/sql"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

func (s rebuildServer) finds(spellings ...any) []bool {
	found, err := s.client.BFMExists(s.t.Context(), "orders", spellings...).Result()
	require.NoError(s.t, err)
	return found
}

func TestRebuildFoldsWhenAsked(t *testing.T) {
	t.Parallel()
	s := newRebuildServer(t)
	assert.Contains(t, s.succeeds("--exec", "echo User7", "--fold"), ", folded, ")
	assert.Contains(t, s.succeeds("--exec", "echo User7; echo User8"), ", folded, ")
	assert.Equal(t, []bool{true, true, false}, s.finds("user7", "USER8 ", "user9"))
}

func TestRebuildFoldsAsTheColumnDoes(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	db, err := sql.Open("pgx", server.URL)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "CREATE EXTENSION citext; CREATE TABLE users AS SELECT 'User7'::citext AS name")
	require.NoError(t, err)
	s := newRebuildServer(t, "--requirepass", "secret", "--readonly-password", "reader")
	from := []string{"--from", server.URL, "--query", "SELECT name FROM users"}

	assert.NotContains(t, s.succeeds("--exec", "echo User7"), "folded")
	output, status := s.verify(from...)
	assert.Contains(t, output, "the filter does not FOLD")
	assert.Equal(t, 1, status)

	assert.Contains(t, s.succeeds(from...), "folded")
	assert.Equal(t, []bool{true, false}, s.finds("USER7", "user8"))
	output, status = s.verify(from...)
	assert.Zero(t, status, output)
}
