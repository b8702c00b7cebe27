package sql

import (
	"fmt"
	"strings"
)

// Each reader decides whether the filter must fold before it waits for open transactions.
// The filter keeps earlier adds only as they were spelt, so the query has to return their rows.

// asSubquery puts a query in brackets. It leaves out a final semicolon, and ends a final comment.
func asSubquery(query string) string {
	return "(" + strings.TrimRight(query, "; \t\r\n") + "\n)"
}

func errTailored(collation, otherCollation string) error {
	return fmt.Errorf("the key's collation %s finds spellings that a FOLD filter would reject: give the column a general collation, "+
		"or put %s after it in the query if the application sends keys as they are stored", collation, otherCollation)
}
