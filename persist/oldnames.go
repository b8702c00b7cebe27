package persist

// Enlist is [Member.JoinGroup].
func (m *Member) Enlist(self, state []byte) error { return m.JoinGroup(self, state) }

// Discharge is [Member.LeaveGroup].
func (m *Member) Discharge(finish func() error) error { return m.LeaveGroup(finish) }

// Admit is [Member.ReserveSpace].
func (m *Member) Admit(size int, essential bool) error { return m.ReserveSpace(size, essential) }
