package protocol

import (
	"bytes"
	"errors"

	"github.com/weir/weir/filter"
)

// A step is one reply in the making, or several if commands were merged.
type step struct {
	command   *command // nil if the reply is already known
	args      [][]byte
	merged    bool
	keepsMark bool
	err       error
	status    string
	mutation  filter.Mutation
	// The step that opens EXEC's array covers this many replies, and the steps before end.
	replies, end int
}

// pipeline gathers the commands of one read, to run them together.
type pipeline struct {
	steps    []step
	sealed   int // steps before this one take no more items
	entry    filter.Entry
	observer func(*filter.Tx)
	accepted int64

	lastName    []byte // as it was sent
	lastCommand *command
}

func (c *client) acceptAll() error {
	for !c.closing {
		args, err := c.in.Next()
		if args == nil {
			return err
		}
		c.accepted++
		c.accept(args)
	}
	return nil
}

func (c *client) accept(args [][]byte) {
	cmd, err := c.admit(args)
	c.activity.command = cmd
	switch {
	case err != nil:
		c.transaction.spoiled = c.transaction.open
		c.answerError(err)
	case cmd.control != nil:
		cmd.control(c, args)
	case c.transaction.open:
		c.enqueue(cmd, args)
	case cmd.alone != nil:
		c.runAlone(cmd, args)
	default:
		if c.addStep(cmd, args); cmd.flags&affectsNext != 0 {
			c.run()
		} else if cmd.flags&perItem != 0 {
			c.mergeRepeats()
		}
	}
}

// mergeRepeats does what addStep would for the requests that follow with only another item.
func (c *client) mergeRepeats() {
	if items := c.in.Repeats(); len(items) > 0 {
		last := &c.steps[len(c.steps)-1]
		last.args, last.merged = append(last.args, items...), true
		c.accepted += int64(len(items))
	}
}

func (c *client) runAlone(cmd *command, args [][]byte) {
	if c.run(); len(c.out.Bytes) > flushSize {
		c.flush()
	}
	if c.broken {
		return
	}
	began := c.server.uptime()
	c.tracking.marked = false
	if err := cmd.alone(c, args); err != nil {
		c.fail(err)
	}
	if cmd.flags&privileged != 0 {
		c.finished([]step{{command: cmd, args: args}}, began)
	} else {
		c.activity.last = began // it may have waited on purpose, which is not slowness
	}
}

// admit finds the command, and checks all that can be checked without running it.
func (c *client) admit(args [][]byte) (*command, error) {
	cmd, err := c.find(args)
	switch {
	case err != nil:
		return nil, err
	case len(args) < cmd.leastWords || len(args) > cmd.mostWords:
		return nil, errArity(cmd.name)
	case c.role < cmd.role:
		return nil, c.errForbidden(cmd)
	case cmd.flags&whileLoading == 0 && !c.server.loaded.Load():
		return nil, errLoading
	}
	return cmd, nil
}

func (c *client) find(args [][]byte) (*command, error) {
	if c.lastCommand == nil || !bytes.Equal(args[0], c.lastName) {
		cmd := c.server.table.find(args[0])
		if cmd == nil {
			return nil, errUnknown(args)
		}
		c.lastName, c.lastCommand = append(c.lastName[:0], args[0]...), cmd
	}
	if c.lastCommand.subcommands == nil || len(args) == 1 {
		return c.lastCommand, nil
	}
	return c.lastCommand.subcommand(args[1])
}

// addStep merges a run of one-item commands on one key, so that their memory
// is fetched together. The items take the place of the arguments after them.
func (c *client) addStep(cmd *command, args [][]byte) {
	if cmd.flags&perItem != 0 && len(c.steps) > c.sealed {
		if last := &c.steps[len(c.steps)-1]; last.command == cmd && bytes.Equal(last.args[1], args[1]) {
			last.args, last.merged = append(last.args, args[2]), true
			return
		}
	}
	c.steps = append(c.steps, step{command: cmd, args: args, keepsMark: cmd.flags&keepsMark != 0})
}

func (c *client) answer(status string) {
	c.steps = append(c.steps, step{status: status, keepsMark: c.transaction.open})
}

func (c *client) answerError(err error) {
	c.steps = append(c.steps, step{err: err, keepsMark: c.transaction.open})
}

// run performs the gathered steps. If any writes, the reads ride in the same
// log entry, and so see the writes before them without an fsync each.
func (c *client) run() {
	if len(c.steps) == 0 || c.broken {
		return
	}
	c.holdPushes()
	began := c.server.uptime()
	var err error
	if c.plan() {
		err = c.server.Keyspace.Commit(&c.entry, c.observer)
	}
	if err != nil || len(c.entry.Mutations) == 0 {
		c.runReading(err)
	}
	c.finished(c.steps, began)
	clear(c.steps)
	clear(c.entry.Mutations)
	c.steps, c.sealed, c.entry = c.steps[:0], 0, filter.Entry{Mutations: c.entry.Mutations[:0]}
}

// flushSize is how much a run of reads replies before it lets go of the lock and sends that.
const flushSize = 1 << 20

func (c *client) runReading(refusal error) {
	e := execution{refusal: refusal, inDoubt: c.mustConfirm()}
	for unasked := e.inDoubt; ; c.holdPushes() {
		var ask bool
		c.server.Keyspace.Read(func(v filter.View) {
			if ask = unasked && c.needsConfirmation(v, c.steps[e.next:]); !ask {
				e.view, e.cancelled = v, v.Changed(c.entry.Watches)
				c.perform(&e)
			}
		})
		if ask {
			unasked, e.inDoubt = false, c.server.Group.Confirm() != nil
			continue
		}
		if e.next == len(c.steps) {
			return
		}
		if c.flush(); c.broken {
			return
		}
	}
}

// plan turns the steps that write into mutations, and reports whether there are any.
func (c *client) plan() bool {
	db := c.db
	for i := range c.steps {
		switch s := &c.steps[i]; {
		case s.command == nil:
		case s.command.write != nil:
			if s.err = s.command.checkKeys(s.args); s.err == nil {
				s.mutation, s.err = s.command.write(c, s.args)
			}
			if s.err == nil {
				c.entry.Mutations = append(c.entry.Mutations, s.mutation)
			}
		case s.command.flags&selectsDB != 0:
			_ = c.selectDB(s.args[1]) // the step will report it
		}
	}
	c.db = db
	return len(c.entry.Mutations) > 0
}

// execution is what steps run against: an entry being applied, or only a view.
type execution struct {
	view      filter.View
	tx        *filter.Tx
	refusal   error // from the log, for every mutation
	inDoubt   bool  // the view may be stale; see freshness.go
	cancelled bool
	next      int // the step to perform
}

// observe runs on the log's goroutine, while the connection's waits.
func (c *client) observe(tx *filter.Tx) {
	defer c.contain()
	c.server.tracker.writer = c
	defer func() { c.server.tracker.writer = nil }()
	c.perform(&execution{view: tx.View, tx: tx, cancelled: tx.Cancelled})
}

func (c *client) perform(e *execution) {
	for transactionEnd := 0; e.next < len(c.steps); {
		if size := len(c.out.Bytes); size > flushSize && e.tx == nil && e.next >= transactionEnd {
			return
		} else if size > flushSize && int64(size) > min(maxBatchReply, c.server.MaxClientMemory) {
			c.fail(replyError("ERR the replies to one transaction or batch of writes are too large"))
			c.closing, c.broken, e.next = true, true, len(c.steps)
			return
		}
		if e.next%filter.MaxProbes == 0 && len(c.steps)-e.next > 2 {
			c.prefetch(e.view, c.steps[e.next:min(len(c.steps), e.next+filter.MaxProbes)])
		}
		s := &c.steps[e.next]
		switch e.next++; {
		case s.command != nil:
			c.performCommand(s, e)
		case s.end > 0:
			if transactionEnd = s.end; !c.openTransaction(s, c.steps[e.next:s.end], e) {
				e.next = s.end
			}
		case s.err != nil:
			c.fail(s.err)
		default:
			c.out.Simple(s.status)
		}
		if e.next == transactionEnd || e.next > transactionEnd && !s.keepsMark {
			c.tracking.marked = false
		}
	}
}

func (c *client) performCommand(s *step, e *execution) {
	err := s.err
	switch {
	case err != nil:
	case s.command.read != nil:
		if c.tracking.on {
			c.track(s)
		}
		if (e.inDoubt || e.view.Blank()) && s.readsFilters() {
			err = c.readInDoubt(s, e.view)
		} else {
			err = s.command.read(c, e.view, s.args)
		}
	case e.refusal != nil:
		err = e.refusal
	default:
		err = s.command.reply(c, e.tx.Next())
	}
	if err == nil {
		return
	}
	if errors.Is(err, errWrongArity) {
		err = errArity(s.command.name)
	}
	if c.fail(err); s.merged {
		for range s.args[3:] {
			c.fail(err)
		}
	}
}
