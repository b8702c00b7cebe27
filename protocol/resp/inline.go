package resp

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const errQuotes = ProtocolError("unbalanced quotes in request")

// inline takes a line of words, quoted as in redis-cli, and returns its size, or 0 if it is not whole.
func (r *Reader) inline(data []byte) (int, error) {
	data = data[:min(len(data), r.Limits.InlineSize)]
	newline := bytes.IndexByte(data[r.checked:], '\n')
	if newline < 0 {
		r.checked = len(data)
		if len(data) == r.Limits.InlineSize {
			return 0, ProtocolError("too big inline request")
		}
		return 0, nil
	}
	size := r.checked + newline + 1
	r.checked = 0
	if isHTTP(data[:size]) {
		return 0, ProtocolError("this is not an HTTP server")
	}
	for line := data[:size]; ; {
		for len(line) > 0 && isSpace(line[0]) {
			line = line[1:]
		}
		if len(line) == 0 {
			return size, nil
		}
		word, rest, ok := cutWord(line)
		if !ok {
			return 0, errQuotes
		}
		r.args, line = append(r.args, word), rest
	}
}

// isHTTP spots the first line of a request, such as "POST /path HTTP/1.1". A web
// page can make a browser send one whose body is commands.
func isHTTP(line []byte) bool {
	method, rest, _ := bytes.Cut(line, []byte(" "))
	_, version, _ := bytes.Cut(rest, []byte(" "))
	return bytes.HasPrefix(version, []byte("HTTP/")) && !bytes.Contains(method, []byte(".")) // as BF.ADD has
}

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }

// cutWord unquotes the first word, in place, of a line that ends in a newline.
func cutWord(line []byte) (word, rest []byte, ok bool) {
	at := 0
	for !isSpace(line[at]) && line[at] != '"' && line[at] != '\'' {
		at++
	}
	quote := line[at]
	if isSpace(quote) {
		return line[:at:at], line[at:], true
	}
	word, rest = line[:at], line[at+1:]
	for len(rest) > 1 && rest[0] != quote {
		b, size := unescape(rest, quote)
		word, rest = append(word, b), rest[size:]
	}
	if len(rest) < 2 || !isSpace(rest[1]) {
		return nil, nil, false
	}
	return word, rest[1:], true
}

// unescape reads one character from at least two bytes of quoted text.
func unescape(text []byte, quote byte) (b byte, size int) {
	if text[0] != '\\' || quote == '\'' && text[1] != '\'' {
		return text[0], 1
	}
	if text[1] == 'x' && len(text) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", text[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return text[1], 2
}
