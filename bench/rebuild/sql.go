//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/bench/rig"
	"github.com/weir/weir/internal/testing/launch"
)

const (
	query   = "SELECT id FROM orders"
	sqlRuns = 3
)

type database struct {
	name   string
	start  func(launch.Options) (*launch.Server, error)
	client string
	// args make the client print bare values. A statement follows them.
	args func(*launch.Server) []string
	// fill takes the number of rows.
	fill string
}

func databases() []database {
	return []database{{
		name: "PostgreSQL", start: launch.Postgres, client: "psql",
		args: func(s *launch.Server) []string { return []string{"-XAt", s.URL, "-c"} },
		fill: "CREATE TABLE orders AS SELECT 1000000000 + generate_series(1, %d)::bigint AS id",
	}, {
		name: "MariaDB", start: launch.MariaDB, client: "mariadb",
		args: func(s *launch.Server) []string {
			return []string{"--no-defaults", "--quick", "-BN", "-h127.0.0.1", "-P" + s.Port(), "-uroot", "test", "-e"}
		},
		fill: "CREATE TABLE orders (id bigint PRIMARY KEY) SELECT 1000000000 + seq AS id FROM seq_1_to_%d",
	}}
}

// fromDatabase leaves out the settling time, which is a fixed pause.
func (b bench) fromDatabase(ctx context.Context, weir *rig.Server, db database, tempDir string) error {
	program, err := launch.Find(db.client)
	if err != nil {
		return err
	}
	server, err := db.start(launch.Options{TempDir: tempDir})
	if err != nil {
		return err
	}
	defer server.Close()
	client := func(statement string) *exec.Cmd {
		return exec.CommandContext(ctx, program, append(db.args(server), statement)...)
	}
	// The first read warms the cache for both.
	if err := cmp.Or(execute(client(fmt.Sprintf(db.fill, b.rows))), execute(client(query))); err != nil {
		return err
	}
	var ours, theirs, tenths [sqlRuns]time.Duration
	for i := range sqlRuns {
		if theirs[i], err = b.timed(ctx, client(query)); err != nil {
			return err
		}
		ours[i], err = b.timed(ctx, b.rebuild(ctx, weir, db.name, "--from", server.URL, "--query", query, "--settle", "0s"))
		if err := cmp.Or(err, checkCount(ctx, weir, db.name, b.rows)); err != nil {
			return err
		}
		tenth := fmt.Sprint(query, " LIMIT ", b.rows/10)
		tenths[i], err = b.timed(ctx, b.rebuild(ctx, weir, db.name+"-tenth", "--from", server.URL, "--query", tenth, "--settle", "0s"))
		if err := cmp.Or(err, checkCount(ctx, weir, db.name+"-tenth", b.rows/10)); err != nil {
			return err
		}
	}
	slices.Sort(tenths[:])
	slices.Sort(ours[:])
	slices.Sort(theirs[:])
	took, printed := ours[sqlRuns/2], theirs[sqlRuns/2]
	ratio := took.Seconds() / printed.Seconds()
	b.print(fmt.Sprintf("%s rows from %s, `--settle 0s`, median of %d", humanize.Comma(int64(b.rows)), db.name, sqlRuns), seconds(took),
		fmt.Sprintf("%s, `%s` to /dev/null", seconds(printed), db.client), fmt.Sprintf("%.2fx the time", ratio), rig.Verdict("at most 1.3x", ratio <= 1.3))
	ratio = took.Seconds() / tenths[sqlRuns/2].Seconds()
	b.print("the same", seconds(took), seconds(tenths[sqlRuns/2])+", a tenth of the rows", fmt.Sprintf("%.1fx the time", ratio), rig.Verdict("at most 12x", ratio <= 12))
	return nil
}
