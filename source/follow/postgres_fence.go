package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
)

// Several changes to a schema bring rows into a table, or change their keys, with nothing in
// the stream: attaching a partition, a new inheritance child, ALTER TYPE ... USING, swapping
// a table or a column by renaming, and altering the publication. Each rewrites a row of the
// catalog. So every fence reads a fingerprint of those rows: the transactions that wrote them.
const (
	// pgTreeSQL lists the table named %[1]s and its descendants.
	pgTreeSQL = `
		WITH RECURSIVE tree(oid, link) AS (
			SELECT to_regclass(%[1]s)::oid, NULL::xid
			UNION ALL SELECT inhrelid, pg_inherits.xmin FROM tree JOIN pg_inherits ON inhparent = tree.oid)`

	// pgTableFingerprintSQL also takes the key's column, as %[2]s.
	pgTableFingerprintSQL = `(` + pgTreeSQL + `
		SELECT string_agg(concat_ws(':', oid, link,
			(SELECT concat(xmin, ':', relfilenode) FROM pg_class WHERE pg_class.oid = tree.oid),
			(SELECT xmin FROM pg_attribute WHERE attrelid = tree.oid AND attname = %[2]s::name)), ',' ORDER BY oid)
		FROM tree)`

	// pgPublicationFingerprintSQL takes, as %s, the publication's schemas, which came with version 15.
	pgPublicationFingerprintSQL = `(
		SELECT concat_ws(':', xmin, (SELECT sum(xmin::text::bigint) FROM pg_publication_rel WHERE prpubid = p.oid), %s)
		FROM pg_publication p WHERE pubname = $1::name)`
	pgSchemasFingerprintSQL = `(SELECT sum(xmin::text::bigint) FROM pg_publication_namespace WHERE pnpubid = p.oid)`

	// The flushed position would miss asynchronous commits, which are visible before they are flushed.
	pgFenceSQL = `SELECT pg_current_wal_insert_lsn(), pg_current_snapshot(), %s,
		extract(microseconds FROM clock_timestamp() - statement_timestamp())::bigint`

	pgFenceStatement = "fence"
)

// A fence runs hundreds of times a second, so it is planned once, with indexes. The
// flush that may follow it must wait for this server's disk, and for no standby.
var pgFenceSettings = map[string]string{
	"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off", "jit": "off", "synchronous_commit": "local",
}

var (
	errTableChanged       = errors.New("its schema changed")
	errPublicationChanged = errors.New("the publication changed")
)

// pgFences sends PostgreSQL's fences.
type pgFences struct {
	conn        *pgconn.PgConn
	tables      []*Table
	publication string

	published string // the publication's fingerprint, from before the stream began
	cost      time.Duration
}

// prepare comes before the stream starts.
func (f *pgFences) prepare(ctx context.Context) error {
	schemas := pgSchemasFingerprintSQL
	if strings.HasPrefix(f.conn.ParameterStatus("server_version"), "14") {
		schemas = "0"
	}
	fingerprints := []string{fmt.Sprintf(pgPublicationFingerprintSQL, schemas)}
	first := f.conn.ExecParams(ctx, "SELECT "+fingerprints[0], textArguments(f.publication), nil, nil, nil).Read()
	if first.Err != nil {
		return first.Err
	}
	f.published = string(first.Rows[0][0])
	for i := range f.tables {
		fingerprints = append(fingerprints, fmt.Sprintf(pgTableFingerprintSQL, fmt.Sprint("$", 2+2*i), fmt.Sprint("$", 3+2*i)))
	}
	_, err := f.conn.Prepare(ctx, pgFenceStatement, fmt.Sprintf(pgFenceSQL, strings.Join(fingerprints, ", ")), nil)
	return err
}

func (f *pgFences) locate(ctx context.Context) (checkpoint, error) {
	layouts := make([]*layout, len(f.tables))
	arguments := make([][]byte, 1+2*len(f.tables))
	arguments[0] = []byte(f.publication)
	for i, t := range f.tables {
		layouts[i] = t.layout.Load()
		if rows := pgRowsOf(layouts[i]); rows != nil {
			copy(arguments[1+2*i:], textArguments(rows.table, rows.column))
		}
	}
	result := f.conn.ExecPrepared(ctx, pgFenceStatement, arguments, nil, nil).Read()
	if result.Err != nil {
		return checkpoint{}, result.Err
	}
	row := result.Rows[0]
	// Some versions go on decoding by the old publication, so only a new stream can be believed.
	if string(row[2]) != f.published {
		return checkpoint{}, errPublicationChanged
	}
	for i, t := range f.tables {
		if rows := pgRowsOf(layouts[i]); rows != nil && rows.fingerprint != string(row[3+i]) {
			t.doubt(errTableChanged)
		}
	}
	position, positionErr := pglogrepl.ParseLSN(string(row[0]))
	visible, snapshotErr := parseSnapshot(string(row[1]))
	micros, costErr := strconv.ParseInt(string(row[len(row)-1]), 10, 64)
	// The time includes waits for a processor, so the least of late is nearest to the cost.
	f.cost = min(time.Duration(micros)*time.Microsecond, f.cost+f.cost/16+time.Microsecond)
	return checkpoint{position: uint64(position), hasEnded: visible.hasEnded, cost: f.cost}, errors.Join(positionErr, snapshotErr, costErr)
}

// A snapshot says which transactions had ended. It keeps 32 bits of each id, as the stream does.
type snapshot struct {
	next    uint32 // and all later ones had not
	running []uint32
}

// parseSnapshot reads "oldest:next:running,running".
func parseSnapshot(text string) (snapshot, error) {
	var ids []uint32
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return snapshot{}, err
		}
		ids = append(ids, uint32(id))
	}
	if len(ids) < 2 {
		return snapshot{}, fmt.Errorf("%q is not a snapshot", text)
	}
	slices.Sort(ids[2:])
	return snapshot{next: ids[1], running: ids[2:]}, nil
}

func (s snapshot) hasEnded(transaction uint64) bool {
	id := uint32(transaction)
	_, isRunning := slices.BinarySearch(s.running, id)
	return int32(id-s.next) < 0 && !isRunning // ids wrap around
}
