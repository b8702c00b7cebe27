package protocol

import (
	"fmt"
	"time"

	"github.com/weir/weir/protocol/command"
)

// batchWords shows a batch by its longest command.
func batchWords(steps []step) []string {
	var longest step
	others := -1
	for _, s := range steps {
		if s.command == nil {
			continue
		}
		others++
		if s.merged {
			others += len(s.args) - 3
			s.args = s.args[:3]
		}
		if len(s.args) > len(longest.args) {
			longest = s
		}
	}
	if longest.command == nil {
		return nil
	}
	words := longest.command.ShownWords(longest.args)
	if others > 0 {
		words = append(words, fmt.Sprintf("... (%d more commands)", others))
	}
	return words
}

// logSlow records a batch that took long.
func (c *client) logSlow(steps []step, took time.Duration) {
	if words := batchWords(steps); words != nil {
		c.server.SlowLog.Add(command.SlowEntry{
			Time: time.Now().Unix(), Micros: took.Microseconds(), Words: words, Address: c.address(), Name: c.output.labels.name,
		})
	}
}
