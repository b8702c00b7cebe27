package follow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/source/sql"
)

// A survey must not queue for long behind a change to a table. With row_security off, a query that a policy would filter fails.
var pgSurveySettings = map[string]string{"lock_timeout": "1s", "row_security": "off", "jit": "off"}

const pgDeletedSQL = `
	SELECT to_json(coalesce(sum(pg_stat_get_tuples_deleted(value::oid)), 0)) FROM json_array_elements_text($1::json)`

func (p *postgres) survey(ctx context.Context, tables []*Table) error {
	conn, err := p.connect(ctx, pgSurveySettings)
	if err != nil {
		return err
	}
	defer sql.ClosePostgres(ctx, conn)
	inspector := pgInspector{conn: conn}
	if err := queryJSON(ctx, conn, &inspector.server, pgServerSQL, p.spec.Publication); err != nil {
		return err
	}
	var serverErr error
	if p.slot == "" {
		serverErr = p.checkServer(ctx, inspector.server)
	} else if err := p.checkSlot(ctx, conn); err != nil {
		return err
	}
	if inspector.server.Version < pgOldestVersion {
		return serverErr
	}
	for _, t := range tables {
		if rows := pgRowsOf(t.layout.Load()); rows != nil {
			serverErr = cmp.Or(serverErr, countDeleted(ctx, conn, t, rows))
		}
		t.inspect(func() (*layout, error) { return inspector.inspect(ctx, t) })
	}
	return serverErr
}

// countDeleted asks the server's statistics, as the publication need not carry deletes.
func countDeleted(ctx context.Context, conn *pgconn.PgConn, t *Table, rows *pgRows) error {
	relations, err := json.Marshal(rows.relations)
	if err != nil {
		return err
	}
	var deleted uint64
	if err := queryJSON(ctx, conn, &deleted, pgDeletedSQL, string(relations)); err != nil {
		return err
	}
	t.deleted.Store(deleted)
	return nil
}

const pgOldestVersion = 140000

// pgServer is the answer to pgServerSQL. Its names are quoted for SQL.
type pgServer struct {
	Version            int
	IsStandby          bool
	LogLevel, Standbys string
	Slots, MaxSlots    int
	MaxSenders         int
	User, Publication  string
	IsAmazons          bool
	CanFlush           bool
	// Publishes is nil if there is no such publication.
	Publishes *struct {
		Writes, Everything bool
		// Wanted adds inserts and updates to what it carries, which other subscribers may need.
		Wanted string
	}
}

const pgServerSQL = `
	SELECT json_build_object(
		'Version', current_setting('server_version_num')::int,
		'IsStandby', pg_is_in_recovery(),
		'LogLevel', current_setting('wal_level'),
		'Standbys', current_setting('synchronous_standby_names'),
		'Slots', (SELECT count(*) FROM pg_replication_slots),
		'MaxSlots', current_setting('max_replication_slots')::int,
		'MaxSenders', current_setting('max_wal_senders')::int,
		'User', quote_ident(current_user),
		'Publication', quote_ident($1),
		'IsAmazons', to_regrole('rds_replication') IS NOT NULL,
		'CanFlush', (SELECT bool_and(has_function_privilege(oid, 'EXECUTE')) FROM pg_proc WHERE proname = 'pg_logical_emit_message'),
		'Publishes', (SELECT json_build_object('Writes', pubinsert AND pubupdate, 'Everything', puballtables,
				'Wanted', concat('insert, update', CASE WHEN pubdelete THEN ', delete' END, CASE WHEN pubtruncate THEN ', truncate' END))
			FROM pg_publication WHERE pubname = $1))`

// checkServer returns all that would keep a stream from starting, so that one restart can mend it.
func (p *postgres) checkServer(ctx context.Context, server pgServer) error {
	switch {
	case server.Version < pgOldestVersion:
		return &Problem{Cause: "following needs PostgreSQL 14 or later"}
	case server.IsStandby:
		return &Problem{Cause: "the server is a standby, whose log is behind its primary's, so the URL must lead to the primary"}
	}
	problems := []error{checkStandbys(server.Standbys)}
	report := func(cause, fix string, arguments ...any) {
		problems = append(problems, &Problem{Cause: cause, Fix: fmt.Sprintf(fix, arguments...)})
	}
	const restart = " -- and restart PostgreSQL"
	switch {
	case server.LogLevel == "logical":
	case server.IsAmazons:
		report("wal_level is "+server.LogLevel, "set rds.logical_replication to 1 in the parameter group, and reboot")
	default:
		report("wal_level is "+server.LogLevel, "ALTER SYSTEM SET wal_level = logical;"+restart)
	}
	if server.Slots >= server.MaxSlots {
		report("no replication slot is free", "ALTER SYSTEM SET max_replication_slots = %d;"+restart, server.MaxSlots+2)
	}
	if !server.CanFlush {
		report("the login may not have the log flushed", "GRANT EXECUTE ON FUNCTION pg_logical_emit_message TO %s; -- for each form of it", server.User)
	}
	conn, err := p.connectForReplication(ctx)
	switch {
	case err == nil:
		sql.ClosePostgres(ctx, conn)
	case hasCode(err, pgNoPrivilege) && server.IsAmazons:
		report("the login may not replicate", "GRANT rds_replication TO %s;", server.User)
	case hasCode(err, pgNoPrivilege):
		report("the login may not replicate", "ALTER ROLE %s REPLICATION;", server.User)
	case hasCode(err, pgTooManyConnections):
		report("no replication connection is free", "ALTER SYSTEM SET max_wal_senders = %d;"+restart, server.MaxSenders+2)
	default:
		problems = append(problems, fmt.Errorf("connecting for replication, which cannot go through a pooler: %w", err))
	}
	return errors.Join(problems...)
}

// pgInspector finds out whether the stream would carry every key of a table.
type pgInspector struct {
	conn   *pgconn.PgConn
	server pgServer
}

// pgTable is the answer to pgTableSQL.
type pgTable struct {
	// Written is the name as the user gave it, Name has its schema too, and both are quoted. So is Key.
	Written, Name, Schema string
	Column, Key           string
	IsPartition           bool
	CanUseSchema, CanRead bool
	IsGenerated, IsEnum   bool
}

// A name is taken as it is written if there is such a table or column, and otherwise in lower case, as SQL would.
const pgTableSQL = `
	SELECT json_build_object(
		'Written', concat(CASE WHEN $1 <> '' THEN quote_ident(nspname) || '.' END, quote_ident(relname)),
		'Name', format('%I.%I', nspname, relname),
		'Schema', quote_ident(nspname),
		'Column', attname,
		'Key', quote_ident(attname),
		'IsPartition', relispartition,
		'CanUseSchema', has_schema_privilege(n.oid, 'USAGE'),
		'CanRead', has_column_privilege(c.oid, attnum, 'SELECT'),
		'IsGenerated', attgenerated <> '',
		'IsEnum', (WITH RECURSIVE base(oid) AS (SELECT atttypid UNION ALL SELECT typbasetype FROM base JOIN pg_type USING (oid))
			SELECT bool_or(typtype = 'e') FROM base JOIN pg_type USING (oid)))
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		LEFT JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND attname IN ($3::text, lower($3))
	WHERE relname IN ($2::text, lower($2)) AND relkind NOT IN ('i', 'I', 'c', 't')
		AND CASE WHEN $1::text = '' THEN pg_table_is_visible(c.oid) ELSE nspname IN ($1, lower($1)) END
	ORDER BY nspname = $1 DESC, relname = $2 DESC, attname = $3 DESC LIMIT 1`

// pgRelation is the table or one of its descendants, in the answer to pgRelationsSQL.
type pgRelation struct {
	ID            uint32
	Name          string
	Kind          string
	IsLogged      bool
	HasIdentity   bool
	HasPrimaryKey bool
	IsGenerated   bool
	IsSubscribed  bool
	IsPublished   bool
	HasRowFilter  bool
	PublishesKeys bool
}

// A partition's rows may be published under its own name, or under an ancestor's.
// Row filters and column lists came with version 15, hence to_jsonb.
var pgRelationsSQL = fmt.Sprintf(pgTreeSQL, "$1") + `,
	published AS MATERIALIZED (
		SELECT c.oid, to_jsonb(p) AS how FROM pg_publication_tables p
			JOIN pg_namespace n ON nspname = schemaname JOIN pg_class c ON relnamespace = n.oid AND relname = tablename
		WHERE quote_ident(pubname) = $3)
	SELECT json_agg(json_build_object(
		'ID', c.oid::bigint,
		'Name', format('%I.%I', nspname, relname),
		'Kind', relkind,
		'IsLogged', relpersistence = 'p',
		'HasIdentity', relreplident = 'f' OR pg_get_replica_identity_index(c.oid) IS NOT NULL,
		'HasPrimaryKey', EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary),
		'IsGenerated', (SELECT attgenerated <> '' FROM pg_attribute WHERE attrelid = c.oid AND attname = $2::text),
		'IsSubscribed', c.oid IN (SELECT srrelid FROM pg_subscription_rel),
		'IsPublished', how IS NOT NULL,
		'HasRowFilter', how->>'rowfilter' IS NOT NULL,
		'PublishesKeys', coalesce(how->'attnames' ? $2, true)) ORDER BY c.oid)
	FROM (SELECT DISTINCT oid FROM tree) t JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
		LEFT JOIN LATERAL (SELECT how FROM published
			WHERE published.oid = c.oid OR published.oid IN (SELECT relid FROM pg_partition_ancestors(c.oid)) LIMIT 1) p ON true`

func (i pgInspector) inspect(ctx context.Context, t *Table) (*layout, error) {
	table, err := i.find(ctx, t.Column)
	if err != nil {
		return nil, err
	}
	// The fingerprint is read before all that it vouches for, so that the first fence notices a change in between.
	rows := &pgRows{table: table.Written, column: table.Column}
	fingerprintSQL := "SELECT to_json(coalesce(" + fmt.Sprintf(pgTableFingerprintSQL, "$1", "$2") + ", ''))"
	if err := queryJSON(ctx, i.conn, &rows.fingerprint, fingerprintSQL, rows.table, rows.column); err != nil {
		return nil, err
	}
	again, err := i.find(ctx, t.Column)
	if err != nil || again != table {
		return nil, cmp.Or(err, errTableChanged)
	}
	var relations []pgRelation
	if err := queryJSON(ctx, i.conn, &relations, "SELECT coalesce(("+pgRelationsSQL+"), '[]')", rows.table, rows.column, i.server.Publication); err != nil {
		return nil, err
	}
	if err := checkRelations(relations); err != nil {
		return nil, err
	}
	query := "SELECT " + table.Key + " FROM " + table.Name
	var readErr error
	rows.key, readErr = i.tryReading(ctx, table, query)
	if err := errors.Join(readErr, i.checkPublication(table, relations)); err != nil {
		return nil, err
	}
	for _, relation := range relations {
		rows.relations = append(rows.relations, relation.ID)
	}
	return &layout{query: query, rows: rows}, countDeleted(ctx, i.conn, t, rows)
}

func (i pgInspector) find(ctx context.Context, column Column) (table pgTable, _ error) {
	refuse := func(format string, arguments ...any) (pgTable, error) {
		return table, &Problem{Cause: fmt.Sprintf(format, arguments...)}
	}
	switch err := queryJSON(ctx, i.conn, &table, pgTableSQL, column.Schema, column.Table, column.Name); {
	case err != nil:
		return table, err
	case table.Name == "" && column.Schema == "":
		return refuse("there is no table %q in the login's search path", column.Table)
	case table.Name == "":
		return refuse("there is no table %q in the schema %q", column.Table, column.Schema)
	case table.Column == "":
		return refuse("%s has no column %q", table.Name, column.Name)
	case table.IsPartition:
		return refuse("%s is a partition, so follow the table that it belongs to", table.Name)
	case table.IsEnum:
		return refuse("%s.%s is an enum, whose values can be renamed with nothing in the stream", table.Name, table.Key)
	case !table.CanUseSchema:
		return table, &Problem{Cause: "the login may not use the table's schema", Fix: fmt.Sprintf("GRANT USAGE ON SCHEMA %s TO %s;", table.Schema, i.server.User)}
	}
	return table, nil
}

const (
	pgOrdinaryTable    = "r"
	pgPartitionedTable = "p"
)

func checkRelations(relations []pgRelation) error {
	for _, r := range relations {
		switch {
		case r.Kind != pgOrdinaryTable && r.Kind != pgPartitionedTable:
			return &Problem{Cause: r.Name + " is a view or a foreign table, whose rows are not in the log"}
		case r.Kind == pgOrdinaryTable && !r.IsLogged:
			return &Problem{Cause: r.Name + " is unlogged", Fix: "ALTER TABLE " + r.Name + " SET LOGGED;"}
		case r.IsGenerated:
			return &Problem{Cause: "the key is a generated column of " + r.Name + ", which the stream leaves out"}
		case r.IsSubscribed:
			return &Problem{Cause: r.Name + " is filled by a subscription, and so is behind its publisher, which the URL must lead to"}
		}
	}
	return nil
}

func (i pgInspector) tryReading(ctx context.Context, table pgTable, query string) (sql.PostgresKey, error) {
	if !table.CanRead {
		return sql.PostgresKey{}, &Problem{
			Cause: "the login may not read " + table.Name,
			Fix:   fmt.Sprintf("GRANT SELECT (%s) ON %s TO %s;", table.Key, table.Name, i.server.User),
		}
	}
	err := i.conn.ExecParams(ctx, query+" LIMIT 0", nil, nil, nil, nil).Read().Err
	if hasCode(err, pgNoPrivilege) {
		return sql.PostgresKey{}, &Problem{Cause: "row-level security could hide rows of " + table.Name, Fix: "ALTER ROLE " + i.server.User + " BYPASSRLS;"}
	}
	if err != nil {
		return sql.PostgresKey{}, err
	}
	return sql.DescribePostgres(ctx, i.conn, query, "")
}

func (i pgInspector) checkPublication(table pgTable, relations []pgRelation) error {
	publication, publishes := i.server.Publication, i.server.Publishes
	var unpublished []string
	for _, r := range relations {
		switch {
		case r.HasRowFilter || !r.PublishesKeys:
			return &Problem{
				Cause: fmt.Sprintf("the publication %s leaves out some rows of %s, or its key", publication, r.Name),
				Fix:   fmt.Sprintf("BEGIN; ALTER PUBLICATION %[1]s DROP TABLE %[2]s; ALTER PUBLICATION %[1]s ADD TABLE %[2]s; COMMIT;", publication, table.Name),
			}
		case r.Kind == pgOrdinaryTable && !r.IsPublished:
			unpublished = append(unpublished, r.Name)
		}
	}
	// Adding a table adds its descendants, but a later inheritance child has to be named.
	if !slices.ContainsFunc(relations, func(r pgRelation) bool { return r.IsPublished }) {
		unpublished = []string{table.Name}
	}
	switch {
	case publishes == nil:
		// The first problem is the same for every table, and so is printed once.
		return errors.Join(&Problem{
			Cause: "there is no publication " + publication,
			Fix:   "CREATE PUBLICATION " + publication + " WITH (publish = 'insert, update', publish_via_partition_root);",
		}, lacking(relations, publication, []string{table.Name}))
	case !publishes.Writes:
		return safely(relations, "the publication "+publication+" must carry inserts and updates",
			fmt.Sprintf("ALTER PUBLICATION %s SET (publish = '%s');", publication, publishes.Wanted))
	case len(unpublished) > 0 && !publishes.Everything:
		return lacking(relations, publication, unpublished)
	}
	return nil
}

func lacking(relations []pgRelation, publication string, unpublished []string) error {
	return safely(relations, fmt.Sprintf("the publication %s lacks %s", publication, unpublished[0]),
		fmt.Sprintf("ALTER PUBLICATION %s ADD TABLE %s;", publication, strings.Join(unpublished, ", ")))
}

// safely puts first what a table needs before its updates are published. Without a replica identity, its UPDATEs would fail.
func safely(relations []pgRelation, cause, fix string) error {
	var first []string
	for _, r := range relations {
		if r.Kind == pgOrdinaryTable && !r.HasIdentity {
			first = append(first, "ALTER TABLE "+r.Name+" REPLICA IDENTITY FULL;")
		}
	}
	if first != nil {
		cause += ", and a published table needs a primary key or another replica identity"
	}
	// A new partition is published at once. It inherits a primary key, but no other identity.
	if slices.ContainsFunc(relations, func(r pgRelation) bool { return r.Kind == pgPartitionedTable && !r.HasPrimaryKey }) {
		cause += " (as the table has no primary key, give each later partition a replica identity too, or its UPDATEs will fail)"
	}
	return &Problem{Cause: cause, Fix: strings.Join(append(first, fix), " ")}
}
