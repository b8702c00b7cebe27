package transcript

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
)

var renderings = map[string]string{
	"+OK\r\n":                          `+"OK"`,
	"-ERR \"x\"\r\n":                   `-"ERR \"x\""`,
	"$4\r\n\r\n\xff\\\r\n":             `$"\x0d\x0a\xff\\"`,
	"=5\r\ntxt:a\r\n":                  `="txt:a"`,
	"*4\r\n:-1\r\n$-1\r\n*-1\r\n_\r\n": `[ :-1 $nil *nil _ ]`,
	"%1\r\n#t\r\n~1\r\n,1.5\r\n":       `{ #t ~[ ,1.5 ] }`,
	">2\r\n$1\r\na\r\n*0\r\n":          `>[ $"a" [ ] ]`,
}

func read(wire string) (value, error) { return readReply(bufio.NewReader(strings.NewReader(wire))) }

func TestReadReply(t *testing.T) {
	for wire, want := range renderings {
		reply, err := read(wire)
		require.NoError(t, err)
		assert.Equal(t, want, reply.String())
	}
	for _, wire := range []string{"", "+OK\n", ":x\r\n", "#1\r\n", "$-2\r\n", "$1\r\nab\r\n", "$9\r\na\r\n", "*2\r\n:1\r\n"} {
		_, err := read(wire)
		assert.Error(t, err, "%q", wire)
	}
}

func TestPatterns(t *testing.T) {
	for _, test := range []struct {
		pattern      string
		fits, others []string
	}{
		{`?`, []string{`_`, `[ :1 ]`}, nil},
		{`$?`, []string{`$""`}, []string{`$nil`, `+"a"`}},
		{`$"\r\né"`, []string{`$"\x0d\x0a\xc3\xa9"`}, []string{`$""`}},
		{`:5..9`, []string{`:5`, `:9`}, []string{`:4`, `:10`, `$"5"`}},
		{`:-1..`, []string{`:-1`, `:99`}, []string{`:-2`}},
		{`-"ERR a"...`, []string{`-"ERR a"`, `-"ERR ab"`}, []string{`-"ERR b"`, `+"ERR a"`}},
		{`[ :? #? ]`, []string{`[ :1 #f ]`}, []string{`[ #f :1 ]`, `[ :1 ]`, `>[ :1 #f ]`, `{ :1 #f }`}},
		{`( :1 :1 :2 )`, []string{`[ :2 :1 :1 ]`}, []string{`[ :2 :2 :1 ]`, `[ :1 :2 ]`}},
		{`{ :1 :? :2 _ }`, []string{`{ :2 _ :1 :0 }`}, []string{`{ :1 _ :2 :0 }`, `{ :1 :0 :3 _ }`, `[ :1 :0 :2 _ ]`}},
	} {
		pattern, err := parsePattern(test.pattern)
		require.NoError(t, err)
		for i, text := range append(test.fits, test.others...) {
			reply, err := parsePattern(text)
			require.NoError(t, err)
			assert.Equal(t, i < len(test.fits), pattern.matches(reply), "%s against %s", text, test.pattern)
		}
	}
	for _, pattern := range []string{``, `[ :1`, `:1 :2`, `{ :1 }`, `$"\q"`, `$"open`} {
		_, err := parsePattern(pattern)
		assert.Error(t, err, pattern)
	}
}

func TestMalformedTranscripts(t *testing.T) {
	for _, text := range []string{"< :1", "> A\n> B\n< :1", "> A\n3< :1", "> A\n< :1\n< :1", "PING", "> \"\\q\"\n< :1"} {
		_, err := parse(text, 2)
		assert.Error(t, err, text)
	}
}

const script = `# A comment.
> SET "two words" "\x00"
< +"OK"

> GET nothing
2< $nil
3< _
> GET "two words"
< $"wrong"
`

type recorder struct {
	testing.TB
	failures []string
}

func (r *recorder) Errorf(format string, args ...any) {
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func TestRunReportsDifferences(t *testing.T) {
	server := testserver.Redis(t)
	path := filepath.Join(t.TempDir(), "script.txt")
	require.NoError(t, os.WriteFile(path, []byte(script), 0o600))
	for _, protocol := range []int{2, 3} {
		run := &recorder{TB: t}
		Run(run, server.Addr, path, protocol)
		want := fmt.Sprintf("%s:8: RESP%d: %s\n    want %s\n    got  %s", path, protocol, `GET "two words"`, `$"wrong"`, `$"\x00"`)
		assert.Equal(t, []string{want}, run.failures)
	}
}

func TestClient(t *testing.T) {
	server := testserver.Redis(t)
	reader, writer := Dial(t, server.Addr), Dial(t, server.Addr)
	reader.Expect("HELLO 3", "?")
	reader.SendRaw("CLIENT TRACKING ON\r\nGET k\r\n")
	reader.ExpectReply(`+"OK"`)
	reader.ExpectReply(`_`)
	assert.Equal(t, ":1", writer.Do("INCR", "k"))
	assert.Equal(t, `>[ $"invalidate" [ $"k" ] ]`, reader.Receive())
	writer.Expect("QUIT", `+"OK"`)
	writer.ExpectClosed()
}

func FuzzReplyMatchesItsRendering(f *testing.F) {
	for wire := range renderings {
		f.Add(wire)
	}
	f.Fuzz(func(t *testing.T, wire string) {
		reply, err := read(wire)
		if err != nil {
			return
		}
		pattern, err := parsePattern(reply.String())
		require.NoError(t, err)
		require.True(t, pattern.matches(reply))
	})
}

func FuzzParse(f *testing.F) {
	f.Add(script)
	f.Fuzz(func(t *testing.T, text string) {
		steps, _ := parse(text, 2)
		for _, step := range steps {
			require.NotEmpty(t, step.args)
			if pattern, err := parsePattern(step.pattern); err == nil {
				_, err = parsePattern(pattern.String())
				require.NoError(t, err)
			}
		}
	})
}
