package group

// LogEntries counts the entries that the node keeps.
func (g *Group) LogEntries() (count int) {
	g.loop.drive(func() { count = g.loop.log.Len() })
	return count
}

// QueuedWrites counts what waits for the node's disk.
func (g *Group) QueuedWrites() int {
	g.loop.toDisk.mu.Lock()
	defer g.loop.toDisk.mu.Unlock()
	return len(g.loop.toDisk.items)
}

// Ticks is the node's clock.
func (g *Group) Ticks() (now int64) {
	g.loop.drive(func() { now = int64(g.loop.now) })
	return now
}

// Parts counts those of large writes that the node holds.
func (g *Group) Parts() (count int) {
	for _, m := range g.loop.memberList() {
		count += len(m.parts)
	}
	return count
}

// HoldApplier keeps the node from applying entries, as a long one would.
func (g *Group) HoldApplier() (resume func()) {
	g.applier.mu.Lock()
	return g.applier.mu.Unlock
}

// HeldBatches counts the batches of writes that have applied, and wait for holders of leases.
func (g *Group) HeldBatches() (count int) {
	g.loop.drive(func() { count = len(g.loop.acks.held) })
	return count
}
