package transcript

import (
	"bufio"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// headerSyntax is strict, so that tests notice framing that real clients might not forgive.
var headerSyntax = regexp.MustCompile(`^(?:[-+][^\r\n]*|:-?\d+|#[tf]|_|,[-+.\w]+|[$*]-1|[$=*%~>]\d{1,9})\r\n$`)

var openers = map[byte]string{'*': "[", '%': "{", '~': "~[", '>': ">["}

// readReply reads one RESP2 or RESP3 reply or push.
func readReply(r *bufio.Reader) (value, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return value{}, fmt.Errorf("after %q: %w", line, err)
	}
	if !headerSyntax.MatchString(line) {
		return value{}, fmt.Errorf("malformed reply %q", line)
	}
	kind, rest := line[:1], line[1:len(line)-2]
	switch {
	case kind == "+" || kind == "-":
		return value{token: kind + quote(rest)}, nil
	case strings.ContainsAny(kind, ":#_,"):
		return value{token: kind + rest}, nil
	case rest == "-1":
		return value{token: kind + "nil"}, nil
	}
	length, _ := strconv.Atoi(rest) // headerSyntax has checked it
	if opener, nested := openers[kind[0]]; nested {
		return readElements(r, opener, length)
	}
	var body strings.Builder
	if _, err := io.CopyN(&body, r, int64(length)+2); err != nil {
		return value{}, fmt.Errorf("after %q: %w", line, err)
	}
	text, terminated := strings.CutSuffix(body.String(), "\r\n")
	if !terminated {
		return value{}, fmt.Errorf("the string after %q does not end there", line)
	}
	return value{token: kind + quote(text)}, nil
}

func readElements(r *bufio.Reader, opener string, count int) (value, error) {
	if opener == "{" {
		count *= 2
	}
	v := value{token: opener}
	for range count {
		element, err := readReply(r)
		if err != nil {
			return value{}, err
		}
		v.elements = append(v.elements, element)
	}
	return v, nil
}
