package group

// LogEntries counts the entries that the node keeps.
func (g *Group) LogEntries() (count int) {
	g.drive(func() { count = len(g.log.marks) - 1 })
	return count
}

// QueuedWrites counts what waits for the node's disk.
func (g *Group) QueuedWrites() int {
	g.toDisk.mu.Lock()
	defer g.toDisk.mu.Unlock()
	return len(g.toDisk.items)
}

// Ticks is the node's clock.
func (g *Group) Ticks() (now int64) {
	g.drive(func() { now = int64(g.now) })
	return now
}

// Parts counts those of large writes that the node holds.
func (g *Group) Parts() (count int) {
	for _, m := range g.members() {
		count += len(m.parts)
	}
	return count
}
