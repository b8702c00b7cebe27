package follow

import (
	"regexp"
	"slices"
	"strings"
)

// A statementKind says what a statement in the binary log can do to a followed table.
type statementKind int

const (
	writeStatement      statementKind = iota // it may write to any table, as may whatever is not recognized
	schemaStatement                          // it may change the tables that it names
	harmlessStatement                        // it changes no row
	endStatement                             // it commits or rolls back
	xaEndStatement                           // it names the XA transaction whose rows came last
	xaDecisionStatement                      // it commits or rolls back a prepared XA transaction
)

// classify also returns the id in an XA statement. The server writes those itself, always in one form.
func classify(statement string) (_ statementKind, xid string) {
	if amazonsUpkeep.MatchString(statement) {
		return harmlessStatement, ""
	}
	first, rest := nextWord(statement)
	second, rest := nextWord(rest)
	switch first {
	case "BEGIN", "SAVEPOINT", "RELEASE", "GRANT", "REVOKE", "FLUSH", "OPTIMIZE":
		return harmlessStatement, ""
	case "COMMIT", "ROLLBACK":
		if second == "TO" { // a savepoint
			return harmlessStatement, ""
		}
		return endStatement, ""
	case "XA":
		switch second {
		case "END":
			return xaEndStatement, strings.TrimSpace(rest)
		case "COMMIT", "ROLLBACK":
			return xaDecisionStatement, strings.TrimSpace(rest)
		}
		return harmlessStatement, ""
	case "ANALYZE", "SET": // MariaDB's ANALYZE UPDATE and SET STATEMENT can write
		if slices.Contains([]string{"TABLE", "TABLES", "PASSWORD", "DEFAULT"}, second) {
			return harmlessStatement, ""
		}
	case "CREATE":
		for slices.Contains([]string{"OR", "REPLACE", "TEMPORARY"}, second) {
			second, rest = nextWord(rest)
		}
		// In row format, the server logs CREATE TABLE ... SELECT without its query.
		if second != "TABLE" || !mayName(quotedText.ReplaceAllString(rest, " "), "select") {
			return schemaStatement, ""
		}
	case "ALTER", "DROP", "RENAME", "TRUNCATE", "REPAIR":
		return schemaStatement, ""
	}
	return writeStatement, ""
}

var (
	// amazonsUpkeep matches the writes that RDS logs as statements every few minutes, to tables of its own.
	amazonsUpkeep = regexp.MustCompile(`^(SET STATEMENT \w+=\w+ FOR )?(INSERT INTO|DELETE FROM) mysql\.rds_`)
	// leadingWord passes over spaces and comments. The text in /*!50700 ... */ is not a comment, as the server runs it.
	leadingWord = regexp.MustCompile(`^(?s:\s|/\*M?!\d*|\*/|/\*.*?\*/|(?:--\s|#)[^\n]*\n)*(\w*)`)
	// quotedText is only what is sure to be in quotes, whatever the comments around it and the SQL mode.
	quotedText = regexp.MustCompile("`\\w+`|COMMENT[ =]*'[\\w ,.]*'")
)

func nextWord(text string) (upper, rest string) {
	match := leadingWord.FindStringSubmatchIndex(text)
	return strings.ToUpper(text[match[2]:match[3]]), text[match[3]:]
}

// mayName reports whether a statement has a name as a word of its own, in any letter case.
// A name with unusual characters may be escaped or in another character set, so any statement may have that.
func mayName(statement, name string) bool {
	isInWord := func(c rune) bool { return c == '_' || c >= 'a' && c <= 'z' || c >= '0' && c <= '9' }
	statement, name = strings.ToLower(statement), strings.ToLower(name)
	if strings.ContainsFunc(name, func(c rune) bool { return !isInWord(c) }) {
		return true
	}
	for word := range strings.FieldsFuncSeq(statement, func(c rune) bool { return !isInWord(c) }) {
		if prefix, ok := strings.CutSuffix(word, name); ok && strings.Trim(prefix, "0123456789") == "" { // as in /*!50700name */
			return true
		}
	}
	return false
}
