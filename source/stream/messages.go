package stream

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ErrBadURL stands in for a driver's own message, which would quote the URL.
var ErrBadURL = errors.New("the URL is not valid: check its port, database and options, " +
	"and percent-encode any of @ / ? # % in the user name and password")

// ErrReplica refuses a server that may be behind its primary.
func ErrReplica(evidence string) error {
	return fmt.Errorf("this server may lack recent writes, as %s: read from the primary, or pass --source-is-current", evidence)
}

// Quoted shows the start of a value in a message.
func Quoted(value []byte) string {
	const most = 60
	if len(value) > most {
		return strconv.Quote(string(value[:most])) + "..."
	}
	return strconv.Quote(string(value))
}

// Listed shows column names in a message.
func Listed(names [][]byte) string {
	const most = 50
	var shown []string
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, Quoted(name))
	}
	if len(names) > most {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}

// ErrNoColumn says which columns there are, in place of the wanted one.
func ErrNoColumn(column string, names [][]byte) error {
	return fmt.Errorf("there is no column %q: the columns are %s", column, Listed(names))
}
