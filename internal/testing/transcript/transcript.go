// Package transcript checks a server's replies against scripts, and gives tests
// a raw client that shows replies in the same notation.
//
// In a transcript, blank lines and lines that start with # are ignored. Each
// command is followed by its reply, or by one for each protocol version:
//
//	> BF.RESERVE k 0.01 100
//	< +"OK"
//	> BF.ADD k "two words"
//	2< :1
//	3< #t
//
// Spaces separate tokens. An argument is a bare word or a Go string literal.
// Replies are written:
//
//	+"OK"  -"ERR x"  $"abc"  ="txt:abc"   simple string, error, bulk and verbatim strings
//	:7  ,1.5  #t  #f                      integer, double, booleans
//	$nil  *nil  _                         RESP2's null bulk string and array, RESP3's null
//	[ a b ]  >[ a b ]                     array, push
//	{ key value }  ~[ a b ]               map and set, in any order
//
// An expected reply may also hold patterns:
//
//	?                                     any reply
//	:?  $?  #?                            any of that type but a null
//	:5..9  :5..                           an integer in the inclusive range
//	-"ERR x"...                           any of that type that starts so
//	( a b )                               an array of exactly these, in any order
package transcript

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Run empties the server with FLUSHALL and replays the transcript at path on a
// new connection, in protocol 2 or 3. It reports every reply that differs.
func Run(t testing.TB, addr, path string, protocol int) {
	t.Helper()
	require.Contains(t, []int{2, 3}, protocol)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	steps, err := parse(string(text), protocol)
	require.NoError(t, err, path)
	require.NotEmpty(t, steps, path)

	c := Dial(t, addr)
	defer c.Close()
	c.Expect("FLUSHALL", `+"OK"`)
	if protocol == 3 {
		require.Regexp(t, `^\{`, c.Do("HELLO", "3"))
	}
	for _, step := range steps {
		c.Send(step.args...)
		c.expect(fmt.Sprintf("%s:%d: RESP%d: %s", path, step.line, protocol, step.command), step.pattern)
	}
}

// step is a command and the reply that it should get.
type step struct {
	line             int
	command, pattern string
	args             []string
}

func parse(text string, protocol int) ([]step, error) {
	ours, others := fmt.Sprint(protocol, "<"), fmt.Sprint(5-protocol, "<")
	var steps []step
	var open *step
	for i, line := range strings.Split(text, "\n") {
		switch mark, rest, _ := strings.Cut(strings.TrimSpace(line), " "); {
		case mark == ">" && open == nil:
			args, err := parseCommand(rest)
			if err != nil {
				return nil, fmt.Errorf("line %d: %w", i+1, err)
			}
			open = &step{line: i + 1, command: rest, args: args}
		case (mark == "<" || mark == ours) && open != nil:
			open.pattern = rest
			steps, open = append(steps, *open), nil
		case mark != "" && mark[0] != '#' && mark != others:
			return nil, fmt.Errorf("line %d is out of place", i+1)
		}
	}
	if open != nil {
		return nil, fmt.Errorf("line %d has no expected reply", open.line)
	}
	return steps, nil
}
