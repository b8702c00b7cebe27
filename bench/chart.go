//go:build linux

package main

import (
	"bytes"
	"fmt"
	"html"
	"regexp"
	"slices"
)

// The colors are mid-tones, so that one chart suits light and dark pages.
const (
	textColor = "#737d89"
	weirColor = "#1f8fff"
)

// detail is what the table says of a row, and the chart has no room for.
var detail = regexp.MustCompile("`|, \\d+ (in flight|connections)")

// chart draws a bar for each measured row that has a goal for weir's speed beside RedisBloom's.
func chart(rows []*row) []byte {
	const width, margin, barLeft, barRoom, top, line = 860, 12, 490, 356, 58, 22
	rows = slices.DeleteFunc(slices.Clone(rows), func(r *row) bool {
		return !r.compared() || r.isCost() || r.reference != nil || r.goal.ratio == 0
	})
	largest := 1.0
	for _, r := range rows {
		largest = max(largest, r.ratio())
	}
	at := func(ratio float64) int { return barLeft + int(barRoom*ratio/largest) }
	var body bytes.Buffer
	text := func(x, y int, attributes, words string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, attributes, html.EscapeString(words))
	}
	box := func(x, y, width, height int, color string) {
		fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" fill=\"%s\"/>\n", x, y, width, height, color)
	}
	bottom := top + line*len(rows)
	text(margin, 26, `font-size="17" font-weight="bold"`, "weir's speed, in multiples of RedisBloom's")
	text(at(1), top-12, `text-anchor="middle"`, "RedisBloom")
	for i, r := range rows {
		y := top + line*i
		text(barLeft-54, y+11, `text-anchor="end"`, detail.ReplaceAllString(r.name, ""))
		box(barLeft, y, at(r.ratio())-barLeft, 14, weirColor)
		text(barLeft-8, y+11, `text-anchor="end" font-weight="bold" fill="`+weirColor+`"`, fmt.Sprintf("%.1fx", r.ratio()))
	}
	box(at(1), top-8, 1, bottom-top+6, textColor)
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="12" fill="%[3]s">
<title>weir's speed in multiples of RedisBloom's</title>
%[4]s</svg>
`, width, bottom+margin, textColor, &body)
}
