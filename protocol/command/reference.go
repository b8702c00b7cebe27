package command

import (
	"fmt"
	"strings"
)

// Reference is a Markdown table for each family of commands.
func (t *Table) Reference() string {
	var page strings.Builder
	cell := strings.NewReplacer("|", `\|`).Replace
	for _, family := range t.families {
		fmt.Fprintf(&page, "\n## %s\n\n| command | what it does |\n|---|---|\n", family.title)
		for _, parent := range family.commands {
			for _, cmd := range append([]*Command{parent}, parent.Subcommands...) {
				if runnable := cmd.Subcommands == nil || cmd.handler != nil; runnable && !strings.HasSuffix(cmd.Name, "|help") {
					fmt.Fprintf(&page, "| `%s` | %s |\n", cell(cmd.Usage), cell(cmd.Summary))
				}
			}
		}
	}
	return page.String()
}
