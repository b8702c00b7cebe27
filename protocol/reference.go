package protocol

import (
	"fmt"
	"strings"
)

//go:generate go run ./reference ../docs/commands.md

// Reference is a Markdown table for each family of commands.
func Reference() string {
	var page strings.Builder
	cell := strings.NewReplacer("|", `\|`).Replace
	for _, family := range newTable().families {
		fmt.Fprintf(&page, "\n## %s\n\n| command | what it does |\n|---|---|\n", family.title)
		for _, parent := range family.commands {
			for _, cmd := range append([]*command{parent}, parent.subcommands...) {
				if runnable := cmd.subcommands == nil || cmd.read != nil; runnable && !strings.HasSuffix(cmd.name, "|help") {
					fmt.Fprintf(&page, "| `%s` | %s |\n", cell(cmd.usage), cell(cmd.summary))
				}
			}
		}
	}
	return page.String()
}
