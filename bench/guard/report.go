package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"

	"github.com/weir/weir/bench/rig"
)

func writeTable(table rig.Table, strategies []strategy, loads []*load) {
	names := []string{"load", "counting"}
	for _, strategy := range strategies {
		names = append(names, string(strategy))
	}
	table.Heading(1, append(names, "weir's target")...)
	for _, l := range loads {
		cells := []string{l.name, l.unit}
		for _, figure := range l.figures {
			cells = append(cells, figure.String())
		}
		table.Row(1, append(cells, rig.Verdict(l.target, l.figures[slices.Index(strategies, l.judged())].met))...)
	}
}

// color is a mid-tone, like the text, so that one chart suits light and dark pages.
func (s strategy) color() string {
	switch s {
	case weir, following:
		return "#1f8fff"
	case redisBloom:
		return "#d9822b"
	default:
		return "#8b949e"
	}
}

// chart draws a group of bars for each load, on a logarithmic scale.
func chart(strategies []strategy, loads []*load) []byte {
	const width, margin, barLeft, decade, line = 760, 12, 200, 76, 20
	var body bytes.Buffer
	y := 26
	text := func(x int, attributes, words string) {
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, attributes, html.EscapeString(words))
	}
	text(margin, `font-size="17" font-weight="bold"`, "What reaches the database")
	text(width-margin, `text-anchor="end"`, "fewer is better; logarithmic scale")
	for _, l := range loads {
		if !l.charted {
			continue
		}
		y += line + 14
		text(margin, `font-size="14" font-weight="bold"`, l.name+": "+l.unit)
		y += 2
		for i, strategy := range strategies {
			y += line
			length := int(decade * math.Log10(float64(1+l.figures[i].n)))
			style := ""
			if strategy == weir || strategy == following {
				style = fmt.Sprintf(`font-weight="bold" fill="%s"`, strategy.color())
			}
			text(barLeft-10, `text-anchor="end" `+style, string(strategy))
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"14\" rx=\"2\" fill=\"%s\"/>\n", barLeft, y-12, length, strategy.color())
			text(barLeft+length+8, style, l.figures[i].String())
		}
	}
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#737d89">
<title>What reaches the database under each load, for each kind of cache</title>
%[3]s</svg>
`, width, y+margin+4, &body)
}
