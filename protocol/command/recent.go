package command

import "bytes"

// recentCommands finds a connection's last two commands without the table.
// A pipeline tends to repeat one command, or to take turns between a lookup and an add.
type recentCommands struct {
	names    [2][]byte // as the client spelled them
	commands [2]*Command
	oldest   int
}

// find returns nil for a name that the table lacks.
func (r *recentCommands) find(table *Table, name []byte) *Command {
	for i, cmd := range r.commands {
		if cmd != nil && bytes.Equal(name, r.names[i]) {
			return cmd
		}
	}
	cmd := table.find(name)
	if cmd != nil {
		i := r.oldest
		r.names[i], r.commands[i], r.oldest = append(r.names[i][:0], name...), cmd, 1-i
	}
	return cmd
}
