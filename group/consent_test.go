package group

// IsExpected reports whether another group has lately called this node as one of its members.
func (g *Group) IsExpected() bool {
	c := g.bootstrap.consent
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.isRecent(c.member)
}
