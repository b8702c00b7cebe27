package command

import (
	"errors"
	"unsafe"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
	"github.com/weir/weir/protocol/resp"
	"github.com/weir/weir/protocol/tracking"
)

// Connection is whatever carries a session's replies away.
type Connection interface {
	// Flush sends the replies so far, and reports whether the client is still
	// being served. A handler calls it before a long wait.
	Flush() bool
	filter.Client
}

// Session is one client's state, apart from any socket. One goroutine at a time uses it.
type Session struct {
	ID   int64
	Role Role
	DB   uint8
	// Out gathers the replies.
	Out        resp.Writer
	Gate       Gate
	Tracking   tracking.Subscriber
	Connection Connection
	// Refusal is set by an error after which clients send their whole pipeline
	// again. Until it is cleared every write gets it too, or would apply twice.
	Refusal error

	env *Env
	routing
	backup backupSession
	dump   dump.Cursor
	found  []bool
	items  [][]byte // those of the bulk adds that have been planned, until Commit returns

	recent     recentCommands
	lastScript resolvedScript
}

// NewSession returns a session with no connection, whose replies stay in Out.
func (e *Env) NewSession(role Role) *Session {
	return &Session{
		Role: role, Connection: noConnection{}, env: e,
		Gate: Gate{group: e.GroupGate, source: e.SourceGate},
	}
}

type noConnection struct{}

func (noConnection) Flush() bool  { return true }
func (noConnection) HungUp() bool { return false }

// Env is what the session shares with the others.
func (s *Session) Env() *Env { return s.env }

// Key is the key with that name in the selected database.
func (s *Session) Key(name []byte) filter.Key { return filter.Key{DB: s.DB, Name: string(name)} }

// Reset returns the session to how it began, but for its role.
func (s *Session) Reset() {
	s.env.Tracker.Stop(&s.Tracking)
	s.DB, s.Out.RESP3, s.Gate.acceptsStale, s.mover = 0, false, false, 0
}

// Close ends the session's tracking and its backup.
func (s *Session) Close() {
	s.env.Tracker.Stop(&s.Tracking)
	s.backup.close()
}

// Held is the bytes of memory in the session's buffers.
func (s *Session) Held() int {
	return cap(s.Out.Bytes) + cap(s.found) + cap(s.items)*int(unsafe.Sizeof(s.items))
}

// Trim gives back the buffers that are not in use.
func (s *Session) Trim() {
	s.found, s.items, s.lastScript = nil, nil, resolvedScript{}
	if len(s.Out.Bytes) == 0 {
		s.Out.Bytes = nil
	}
}

// Admit finds the command, and checks all that can be checked without running it.
func (s *Session) Admit(args [][]byte) (cmd *Command, err error) {
	named := s.recent.find(s.env.Table, args[0])
	if named == nil {
		return nil, errUnknown(args)
	}
	cmd = named
	if cmd.Subcommands != nil && len(args) > 1 {
		cmd, err = cmd.subcommand(args[1])
	}
	switch {
	case err != nil && s.lacksCluster(named):
		return nil, errNoCluster
	case err != nil:
		return nil, err
	case len(args) < cmd.leastWords || len(args) > cmd.mostWords:
		return nil, errArity(cmd.Name)
	case s.Role < cmd.Role:
		return nil, s.errForbidden(cmd)
	case s.lacksCluster(cmd):
		return nil, errNoCluster
	case cmd.Flags&WhileLoading == 0 && !s.env.loaded.Load():
		s.Refusal = errLoading
		return nil, errLoading
	}
	return cmd, nil
}

func (s *Session) errForbidden(cmd *Command) error {
	if s.Role == Unauthenticated {
		return Error("NOAUTH Authentication required.")
	}
	return Errorf("NOPERM the read-only password has no permissions to run the '%s' command", cmd.Name)
}

// Prepare calls a Prepare handler, and returns the command that is left to Run.
func (s *Session) Prepare(cmd *Command, args [][]byte) (*Command, error) {
	rest := *cmd
	handler, err := cmd.Prepare(s, args)
	rest.Prepare, rest.handler = nil, handler
	return &rest, cmd.explain(err)
}

// Plan calls a Write handler.
func (s *Session) Plan(cmd *Command, args [][]byte) (filter.Mutation, error) {
	for _, key := range cmd.keys(args) {
		if len(key) > MaxKeySize {
			return nil, errKeySize
		}
	}
	mutation, err := cmd.Write(s, args)
	if err != nil {
		return nil, cmd.explain(err)
	}
	return mutation, nil
}

// Commit appends an entry to the log, unless the session has a Refusal.
func (s *Session) Commit(entry *filter.Entry, observe func(*filter.Tx)) error {
	defer func() { s.items = s.items[:0] }()
	if s.env.Keyspace.Withheld() { // a lookup in the entry would get CLUSTERDOWN, while the writes after it applied
		s.Refusal = filter.ErrCutOff
	}
	if s.Refusal != nil {
		for add := range entry.Adds() {
			s.env.leases.Offered(add.Key, add.Items, 0) // the rows may exist, so no mark may hide them
		}
		return s.Refusal
	}
	s.vouchForScripts(entry)
	if s.env.Group != nil {
		entry.Client = s.Connection
	}
	entry.Routing = s.entryRouting()
	err := s.env.Keyspace.Commit(entry, observe)
	if errors.Is(err, filter.ErrUnconfirmed) {
		// The rest of the pipeline fails at once. More waits would make the client time out, and send it all again.
		s.Refusal = filter.ErrCutOff
		s.Gate.giveUp()
	}
	return err
}

// Run calls a Read or Act handler. After [ErrMustWait] the command has had no
// effect, and is to be run again once the gate has been waited for.
func (s *Session) Run(cmd *Command, v filter.View, args [][]byte) error {
	if s.env.Keyspace.Slots() != nil {
		if err := s.checkKeys(cmd, args); err != nil {
			return err
		}
	}
	if s.Tracking.On {
		s.track(cmd, args)
	}
	if cmd.readsFilters && cmd.Flags&LooksUp == 0 {
		if err := s.Gate.AskGroup(v); err != nil {
			return err
		}
	}
	return cmd.handler(s, v, args)
}

// track runs under the same lock as the lookup after it, so no write falls between the two.
func (s *Session) track(cmd *Command, args [][]byte) {
	t := &s.Tracking
	if s.env.Group != nil && cmd.firstKey != 0 && s.env.Group.CutOff() {
		t.Sink.Disconnect() // nothing would invalidate the reply
	}
	// Opting out covers only the first of several merged commands.
	merged := cmd.Flags&PerItem != 0 && len(args) > cmd.mostWords
	mayCache := t.MayCache() || t.OptOut && merged
	if t.Broadcast || !mayCache {
		return
	}
	for _, name := range cmd.keys(args) {
		if len(name) <= MaxKeySize { // a longer one can never be written to
			s.env.Tracker.Register(t, name)
		}
	}
}

// Call runs one command from start to end, and appends its reply, which may be
// an error, to Out. There must be at least one argument.
func (s *Session) Call(args ...[]byte) {
	if err := s.call(args); err != nil {
		s.Fail(err)
	}
	s.Refusal = nil // the caller sees each reply before it sends more
}

func (s *Session) call(args [][]byte) error {
	cmd, err := s.Admit(args)
	if err == nil && s.env.Routes() {
		err = s.Route(cmd, args)
	}
	if err == nil && cmd.Prepare != nil {
		cmd, err = s.Prepare(cmd, args)
	}
	defer s.Gate.Reset()
	if err == nil && cmd.Resolve != nil {
		cmd, err = cmd.Resolve(s, cmd, args)
	}
	switch {
	case err != nil:
		return err
	case cmd.Control != nil:
		return Errorf("ERR the '%s' command needs a connection", cmd.Name)
	case cmd.Alone != nil:
		return cmd.Alone(s, args)
	case cmd.Write != nil:
		return s.callWrite(cmd, args)
	}
	run := func(v filter.View) { err = s.Run(cmd, v, args) }
	for {
		if cmd.RunsScript() {
			s.env.Keyspace.ReadLong(run)
		} else {
			s.env.Keyspace.Read(run)
		}
		if !errors.Is(err, ErrMustWait) {
			return err
		}
		s.Gate.Expect(cmd, s.DB, args)
		s.Gate.WaitForKeys(s.env.ctx, nil, cmd.TrustsLease())
	}
}

func (s *Session) callWrite(cmd *Command, args [][]byte) error {
	mutation, err := s.Plan(cmd, args)
	if err != nil {
		return err
	}
	entry := &filter.Entry{Mutations: []filter.Mutation{mutation}}
	if refusal := s.Commit(entry, func(tx *filter.Tx) { err = cmd.Reply(s, tx.Next()) }); refusal != nil {
		return refusal
	}
	return err
}

// Confirm is the group's gate for a command that runs under no lock. It waits if it must.
func (s *Session) Confirm() (err error) {
	if !s.Gate.exists() {
		return nil
	}
	defer s.Gate.Reset()
	s.Gate.Wait(s.env.ctx)
	s.env.Keyspace.Read(func(v filter.View) { err = s.Gate.AskGroup(v) })
	return err
}
