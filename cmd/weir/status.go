package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
)

const statusHelp = `Lists the filters of every database, or of the one that --url names.

Examples:
   weir status
   weir status --flagged --match 'users:*' --json`

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:         "status",
		Usage:        "list the filters, and flag those that need attention",
		Description:  statusHelp,
		ArgValidator: onlyFlags,
		Flags: append([]cli.Flag{
			&cli.BoolFlag{Name: "json", Usage: "print JSON", Sources: env("json")},
			&cli.BoolFlag{Name: "flagged", Usage: "list only the filters that need attention", Sources: env("flagged")},
			textFlag("match", "*", "list only the keys that match this `PATTERN`, as in SCAN"),
		}, connectFlags()...),
		Action: runStatus,
	}
}

// statusRow is one filter. docs/monitoring.md describes its JSON.
type statusRow struct {
	DB                 int        `json:"db"`
	Name               string     `json:"name"`
	NameBytes          []byte     `json:"name_base64,omitempty"` // if JSON cannot hold the name
	Kind               string     `json:"kind"`
	Fold               bool       `json:"fold"`
	WindowSeconds      int64      `json:"window_seconds"`
	Items              int64      `json:"items"`
	Capacity           int64      `json:"capacity"`
	InitialCapacity    int64      `json:"initial_capacity"`
	Memory             int64      `json:"memory_bytes"`
	ErrorRate          *float64   `json:"error_rate"`
	EstimatedErrorRate float64    `json:"estimated_error_rate"`
	Lookups            int64      `json:"lookups"`
	Rejected           int64      `json:"rejected"`
	RejectedShare      *float64   `json:"rejected_share"`
	LastRebuild        *time.Time `json:"last_rebuild"`
	Rebuilding         bool       `json:"rebuilding"`
	RebuildItems       int64      `json:"rebuild_items"`
	RebuildError       string     `json:"rebuild_error"`
	Followed           bool       `json:"followed"`
	Doubt              string     `json:"doubt"`
	DoubtDetail        string     `json:"doubt_detail"`
	Flags              []string   `json:"flags"`

	key string
}

func runStatus(ctx context.Context, cmd *cli.Command) error {
	client, err := connect(ctx, cmd, "url")
	if err != nil {
		return err
	}
	defer client.Close()
	conn := client.Conn()
	defer conn.Close()
	if err := conn.Hello(ctx, 3, "", "", "").Err(); err != nil { // for typed replies, whatever the URL asks for
		return err
	}
	selection := []any{"MATCH", cmd.String("match")}
	if cmd.Bool("flagged") {
		selection = append(selection, "FLAGGED")
	}
	var rows []*statusRow
	for _, db := range statusDatabases(cmd.String("url"), client.Options().DB) {
		err := eachStatusRow(ctx, conn, db, selection, func(row *statusRow) { rows = append(rows, row) })
		if db > client.Options().DB && redis.HasErrorPrefix(err, "SELECT is not allowed in cluster mode") {
			break
		}
		if redis.HasErrorPrefix(err, "unknown command") {
			return fmt.Errorf("the server at %s is not weir", client.Options().Addr)
		} else if err != nil {
			return err
		}
	}
	order := func(a, b *statusRow) int { return cmp.Or(a.DB-b.DB, strings.Compare(a.key, b.key)) }
	slices.SortFunc(rows, order)
	rows = slices.CompactFunc(rows, func(a, b *statusRow) bool { return order(a, b) == 0 }) // a scan can meet a key twice
	if cmd.Bool("json") {
		return printStatusJSON(cmd.Root().Writer, rows)
	}
	return printStatusTable(cmd.Root().Writer, rows)
}

// statusDatabases lists the database that the URL names, or all if it names none.
func statusDatabases(url string, db int) (all []int) {
	if address, _, _ := strings.Cut(url, "?"); db != 0 || strings.HasSuffix(address, "/0") {
		return []int{db}
	}
	for db := range filter.Databases {
		all = append(all, db)
	}
	return all
}

var errStatusReply = errors.New("the server's reply to WEIR.STATUS is malformed")

func eachStatusRow(ctx context.Context, conn *redis.Conn, db int, selection []any, visit func(*statusRow)) error {
	if err := conn.Select(ctx, db).Err(); err != nil {
		return err
	}
	for cursor, more := "0", true; more; more = cursor != "0" {
		reply, err := conn.Do(ctx, append([]any{"WEIR.STATUS", cursor}, selection...)...).Slice()
		if err != nil {
			return err
		} else if len(reply) != 2 {
			return errStatusReply
		}
		cursor = replyAs[string](reply[0])
		for _, fields := range replyAs[[]any](reply[1]) {
			visit(newStatusRow(db, replyAs[map[any]any](fields)))
		}
	}
	return nil
}

func replyAs[T any](reply any) T {
	value, _ := reply.(T)
	return value
}

func newStatusRow(db int, fields map[any]any) *statusRow {
	number := func(name string) int64 { return replyAs[int64](fields[name]) }
	text := func(name string) string { return replyAs[string](fields[name]) }
	row := &statusRow{
		DB: db, key: text("name"), Name: text("name"), Kind: text("kind"), Items: number("items"), Capacity: number("capacity"),
		InitialCapacity: number("initial_capacity"), Memory: number("memory"), Lookups: number("lookups"), Rejected: number("rejected"),
		EstimatedErrorRate: replyAs[float64](fields["estimated_error_rate"]), Flags: []string{}, Fold: replyAs[bool](fields["fold"]),
		Rebuilding: replyAs[bool](fields["rebuilding"]), RebuildItems: number("rebuild_items"), RebuildError: text("rebuild_error"),
		WindowSeconds: number("window_seconds"),
		Followed:      replyAs[bool](fields["followed"]), Doubt: text("doubt"), DoubtDetail: text("doubt_detail"),
	}
	if !utf8.ValidString(row.key) {
		row.Name, row.NameBytes = command.DisplayName(row.key), []byte(row.key)
	}
	if rate := replyAs[float64](fields["error_rate"]); rate > 0 {
		row.ErrorRate = &rate
	}
	if row.Lookups > 0 {
		row.RejectedShare = new(min(1, float64(row.Rejected)/float64(row.Lookups))) // the two are read a moment apart
	}
	if at := number("rebuilt_at_ms"); at > 0 {
		row.LastRebuild = new(time.UnixMilli(at).UTC())
	}
	for _, problem := range replyAs[[]any](fields["problems"]) {
		row.Flags = append(row.Flags, replyAs[string](problem))
	}
	return row
}
