package group

// LogEntries counts the entries that the node keeps.
func (g *Group) LogEntries() (count int) {
	g.drive(func() { count = len(g.log.marks) - 1 })
	return count
}
