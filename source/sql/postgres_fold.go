package sql

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/weir/weir/source/stream"
)

// The catalog is read as JSON, because the names of these columns differ between versions.
const (
	pgComparisonSQL = `
		SELECT typname IN ('uuid', 'bpchar', 'citext'), typcollation <> 0 AND EXISTS (
			SELECT FROM pg_collation c WHERE to_jsonb(c)->>'collisdeterministic' = 'false')
		FROM pg_type WHERE oid = $1::oid`

	pgNondeterministicSQL = `
		SELECT collname, concat(j->>'colllocale', j->>'colliculocale', j->>'collcollate', ' ' || (j->>'collicurules'))
		FROM pg_collation c, to_jsonb(c) j
		WHERE NOT collisdeterministic AND c.oid = pg_collation_for((SELECT key FROM %s AS q (%skey) LIMIT 0))::regcollation`
)

// pgFolded matches the ICU locales that equate nothing that the fold keeps apart.
// Among those that it leaves out are the ones that skip punctuation or read digits as numbers.
var pgFolded = regexp.MustCompile(`(?i)^(und|root|de|en|es|fr|id|it|ms|nl|pt|ru)?([-_][a-z]{2})?` +
	`(-u(-k[bcfks](-\w{3,})?)+|@(col(backwards|caselevel|casefirst|normalization|strength)=\w+;?)+)?$`)

// decideFolding makes the filter fold if the key's type or collation calls for it.
func (p postgresSession) decideFolding(ctx context.Context, out *stream.Stream) error {
	if err := p.conn.Exec(ctx, "BEGIN READ ONLY").Close(); err != nil {
		return err
	}
	folds, err := p.keyFolds(ctx)
	if err != nil {
		return err
	}
	if err := p.conn.Exec(ctx, "ROLLBACK").Close(); err != nil || !folds {
		return err
	}
	return out.Fold()
}

func (p postgresSession) keyFolds(ctx context.Context) (bool, error) {
	key, err := DescribePostgres(ctx, p.conn, p.spec.Query, p.spec.Column)
	if err != nil {
		return false, err
	}
	rows, err := p.query(ctx, pgComparisonSQL, fmt.Append(nil, key.Type))
	if err != nil || len(rows) == 0 {
		return false, err
	}
	typeFolds, mayBeNondeterministic := string(rows[0][0]) == "t", string(rows[0][1]) == "t"
	if !mayBeNondeterministic {
		return typeFolds, nil
	}
	earlierColumns := strings.Repeat("other, ", key.index)
	rows, err = p.query(ctx, fmt.Sprintf(pgNondeterministicSQL, asSubquery(p.spec.Query), earlierColumns))
	switch {
	case err != nil:
		return false, fmt.Errorf("finding the key's collation, for which the query must work as a subquery: %w", err)
	case len(rows) == 0:
		return typeFolds, nil
	case !pgFolded.Match(rows[0][1]):
		return false, errTailored(fmt.Sprintf("%q (%s)", rows[0][0], rows[0][1]), `COLLATE "C"`)
	}
	return true, nil
}
