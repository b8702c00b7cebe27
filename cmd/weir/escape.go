package main

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// escapeControls makes text from a server, a file or a user safe to show. Control
// and bidirectional characters could move the cursor or reorder a line, so every
// unprintable character but a tab or a line break becomes a \u escape. JSON reads
// those escapes, so encoded JSON keeps its value.
func escapeControls(text string) string {
	var escaped strings.Builder
	for _, r := range text { // a byte that is not UTF-8 becomes U+FFFD
		if strconv.IsPrint(r) || r == '\n' || r == '\t' {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	return escaped.String()
}
