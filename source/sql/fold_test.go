package sql_test

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/fold"
	"github.com/weir/weir/internal/testing/sourcetest"
	"github.com/weir/weir/internal/testing/testserver"
)

// assertFolds checks whether a query asks for folding.
func (d database) assertFolds(t *testing.T, want bool, query string) {
	t.Helper()
	_, summary, err := sourcetest.ReadAll(t, d.spec(query))
	assert.NoError(t, err, query)
	assert.Equal(t, want, summary.Folds, query)
}

// texts are the characters up to a limit, and the sequences that some collation takes for one character.
func texts(limit rune) (all []string) {
	all = []string{"", "a ", "a\u00a0", "l\u00b7", "и\u0306", "เก", "กเ", "ا\u0654", "か\u3099", "\u1100\u1161", "ffi", "1\u20442"}
	for r := rune(1); r <= limit; r++ {
		if utf8.ValidRune(r) {
			all = append(all, string(r))
		}
	}
	for first := 'a'; first <= 'z'; first++ {
		for _, second := range "abcdefghijklmnopqrstuvwxyz\u0301\u0307\u0308\u030a\u030c" {
			all = append(all, string(first)+string(second))
		}
	}
	return all
}

// fillTexts fills the table of that name. The format makes a value of a text's hexadecimal digits.
func (d database) fillTexts(t *testing.T, format string, limit rune) {
	var values []string
	for _, text := range texts(limit) {
		values = append(values, fmt.Sprintf(format, text))
	}
	d.run(t, "INSERT INTO texts VALUES "+strings.Join(values, ","))
}

// assertFoldCovers takes a query for texts and for a class that equal ones share. A lookup of any must find all of its class.
func (d database) assertFoldCovers(t *testing.T, query string) {
	t.Helper()
	rows, err := d.QueryContext(t.Context(), query)
	require.NoError(t, err, query)
	defer rows.Close()
	classes := map[string][][]byte{}
	for rows.Next() {
		var text, class []byte
		require.NoError(t, rows.Scan(&text, &class))
		classes[string(class)] = append(classes[string(class)], text)
	}
	require.NoError(t, rows.Err())
	require.NotEmpty(t, classes)
	for _, class := range classes {
		for _, lookup := range class {
			if fold.MatchesAnything(lookup) {
				continue
			}
			key := string(fold.Append(nil, lookup))
			for _, stored := range class {
				if key != string(fold.Append(nil, stored)) {
					assert.Failf(t, "a row would be rejected", "%+q finds %+q in %s", lookup, stored, query)
					return
				}
			}
			break
		}
	}
}

// isThorough makes the tests take every character and every collation, which takes minutes.
func isThorough() bool { return os.Getenv("WEIR_TEST_ALL_COLLATIONS") == "1" }

func lastCharacter() rune {
	if isThorough() {
		return 0x2FFFF
	}
	return 0x33FF
}

func TestMySQLFolding(t *testing.T) {
	t.Parallel()
	testserver.EachMySQL(t, func(t *testing.T, start testserver.Starter) {
		server := start(t)
		db, err := sql.Open("mysql", "root@tcp("+server.Addr+")/test")
		require.NoError(t, err)
		d := openDatabase(t, db, server.URL)
		d.run(t, `CREATE TABLE users (id int, day date, raw varbinary(9), name varchar(9) CHARSET utf8mb4, bio text, latin char(9) CHARSET latin1,
			padded varchar(9) COLLATE utf8mb4_bin, danish varchar(9) COLLATE utf8mb4_danish_ci)`,
			"CREATE PROCEDURE names() SELECT name FROM users", "CREATE PROCEDURE ids() SELECT id FROM users")
		for column, want := range map[string]bool{
			"id": false, "day": false, "raw": false, "CAST(name AS BINARY)": false,
			"name": true, "bio": true, "latin": true, "padded": true, "danish COLLATE utf8mb4_bin": true, "name AS `a``?`": true,
		} {
			d.assertFolds(t, want, "SELECT "+column+" FROM users;\n")
		}
		d.assertFolds(t, false, "WITH u AS (SELECT * FROM users) SELECT id FROM u")
		sourcetest.AssertRefused(t, d.spec("WITH u AS (SELECT * FROM users) SELECT danish FROM u"), "utf8mb4_danish_ci")
		d.assertFolds(t, true, "CALL names()")
		d.assertFolds(t, false, "CALL ids()")
		sourcetest.AssertRefused(t, d.spec("SELECT danish FROM users -- all"), "put COLLATE utf8mb4_bin after it")

		collations := []string{"utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "latin1_swedish_ci"}
		listing := "SELECT collation_name FROM information_schema.collations"
		if _, err := db.ExecContext(t.Context(), "CREATE TABLE uuids (id uuid)"); err == nil {
			d.assertFolds(t, true, "SELECT id FROM uuids")
			d.assertFolds(t, false, "SELECT name COLLATE utf8mb4_nopad_bin FROM users")
			collations = append(collations, "utf8mb4_uca1400_ai_ci")
			listing = "SELECT full_collation_name FROM information_schema.collation_character_set_applicability"
		} else {
			d.assertFolds(t, false, "SELECT name COLLATE utf8mb4_0900_bin FROM users")
			collations = append(collations, "utf8mb4_0900_ai_ci")
		}
		if isThorough() {
			collations, _, err = sourcetest.ReadAll(t, d.spec(listing))
			require.NoError(t, err)
		}
		d.run(t, "CREATE TABLE texts (s varchar(3) CHARSET utf8mb4)")
		d.fillTexts(t, "(x'%x')", lastCharacter())
		for _, collation := range collations {
			charset, _, _ := strings.Cut(collation, "_")
			value := "CONVERT(s USING " + charset + ") COLLATE `" + collation + "`"
			_, summary, err := sourcetest.ReadAll(t, d.spec("SELECT "+value+" AS s FROM texts LIMIT 0"))
			if isThorough() && !summary.Folds {
				continue
			}
			require.NoError(t, err)
			require.True(t, summary.Folds, collation)
			d.assertFoldCovers(t, "SELECT s, WEIGHT_STRING("+value+") FROM texts WHERE HEX(CONVERT("+value+" USING utf8mb4)) = HEX(s)")
		}
	})
}

func TestPostgresFolding(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t)
	db, err := sql.Open("pgx", server.URL)
	require.NoError(t, err)
	d := openDatabase(t, db, server.URL)
	collate := func(name, locale string) {
		d.run(t, fmt.Sprintf("CREATE COLLATION %q (provider = icu, locale = '%s', deterministic = false)", name, locale))
	}
	collate("loose", "und-u-ks-level1")
	d.run(t, "CREATE EXTENSION citext", "CREATE DOMAIN address AS citext",
		`CREATE TABLE users (id int, plain text, sorted text COLLATE "en-x-icu", email address, uid uuid, code char(4), name varchar(9) COLLATE loose)`)
	for column, want := range map[string]bool{
		"id": false, "plain": false, "sorted": false, "email::text": false, `name COLLATE "C"`: false,
		"email": true, "uid": true, "code": true, "name": true, "name || 'x'": true,
	} {
		d.assertFolds(t, want, "SELECT "+column+" FROM users;\n")
	}
	third := d.spec("SELECT id, plain, name FROM users -- all")
	third.Column = "name"
	assert.True(t, sourcetest.AssertItems(t, third).Folds)
	for _, locale := range []string{"da-u-ks-level1", "de-u-co-phonebk-ks-level1", "und-u-ka-shifted", "und-u-kn", "@colNumeric=yes"} {
		collate(locale, locale)
		sourcetest.AssertRefused(t, d.spec(fmt.Sprintf("SELECT plain COLLATE %q FROM users", locale)), `put COLLATE "C" after it`)
	}

	d.run(t, "CREATE TABLE texts (s text)")
	d.fillTexts(t, `(convert_from('\x%x', 'UTF8'))`, lastCharacter())
	locales := []string{"und-u-ks-level1", "en-US-u-ks-level2", "@colStrength=primary"}
	if isThorough() {
		for language := range strings.FieldsSeq("de de-AT en es fr fr-CA id it ms nl pt ru") {
			locales = append(locales, language+"-u-ks-level1")
		}
	}
	for _, locale := range locales {
		collate(locale, locale)
		d.assertFolds(t, true, fmt.Sprintf("SELECT plain COLLATE %q FROM users", locale))
		d.assertFoldCovers(t, fmt.Sprintf("SELECT s, dense_rank() OVER (ORDER BY s COLLATE %q) FROM texts", locale))
	}
	for _, collation := range []string{"und-x-icu", "tr-x-icu", "lt-x-icu"} { // citext compares what lower returns
		d.assertFoldCovers(t, fmt.Sprintf("SELECT s, lower(s COLLATE %q) FROM texts", collation))
	}
}
