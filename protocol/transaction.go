package protocol

import (
	"bytes"
	"slices"

	"github.com/weir/weir/filter"
)

// A transaction needs little of its own: a run of steps is atomic already, so
// EXEC only has to put the queued commands into one.
type transaction struct {
	open    bool
	spoiled bool // a command was refused while queueing
	queue   []queued
	copied  int // so many of the queue no longer point into the reader's buffer
	size    int
	watches map[filter.Key]uint64 // to the position at which each was watched
}

type queued struct {
	command *command
	args    [][]byte
}

// end keeps only the queue's room.
func (t *transaction) end() {
	clear(t.queue)
	*t = transaction{queue: t.queue[:0]}
}

func transactionCommands() []*command {
	return []*command{
		{usage: "MULTI", summary: "Starts queueing commands.", flags: whileLoading, control: multi},
		{usage: "EXEC", summary: "Runs the queue, atomically to readers and across a crash.", flags: whileLoading, control: exec},
		{usage: "DISCARD", summary: "Drops the queue.", flags: whileLoading, control: discard},
		{usage: "WATCH key...", summary: "Makes the next `EXEC` fail if one of the keys is written to first.", control: watch},
		{usage: "UNWATCH", summary: "Forgets the watched keys.", flags: whileLoading | affectsNext, read: unwatch},
	}
}

func multi(c *client, _ [][]byte) {
	if c.transaction.open {
		c.answerError(replyError("ERR MULTI calls can not be nested"))
		return
	}
	c.transaction.open = true
	c.answer("OK")
}

const errTransactionSize = replyError("ERR the transaction is larger than 256 MiB")

// charge counts the memory that holding on to args takes.
func (t *transaction) charge(args [][]byte) error {
	const commandOverhead, argOverhead = 200, 24
	size := t.size + commandOverhead
	for _, arg := range args {
		size += len(arg) + argOverhead
	}
	if size > maxTransactionSize {
		return errTransactionSize
	}
	t.size = size
	return nil
}

func (c *client) enqueue(cmd *command, args [][]byte) {
	t := &c.transaction
	err := t.charge(args)
	if cmd.alone != nil {
		err = replyError("ERR Command not allowed inside a transaction")
	}
	if err != nil {
		t.spoiled, t.queue, t.copied = true, nil, 0
		c.answerError(err)
		return
	}
	if c.answer("QUEUED"); !t.spoiled {
		t.queue = append(t.queue, queued{cmd, args})
	}
}

// outliveBuffer comes before each read. Most transactions arrive in one, and need no copy.
func (t *transaction) outliveBuffer() {
	for ; t.copied < len(t.queue); t.copied++ {
		t.queue[t.copied].args = cloneArgs(t.queue[t.copied].args)
	}
}

func cloneArgs(args [][]byte) [][]byte {
	joined, clones := bytes.Join(args, nil), make([][]byte, len(args))
	for i, arg := range args {
		clones[i], joined = joined[:len(arg):len(arg)], joined[len(arg):]
	}
	return clones
}

func exec(c *client, _ [][]byte) {
	t := &c.transaction
	if !t.open {
		c.answerError(replyError("ERR EXEC without MULTI"))
		return
	}
	if t.spoiled {
		t.end()
		c.answerError(replyError("EXECABORT Transaction discarded because of previous errors."))
		return
	}
	// A changed key cancels a whole log entry, so a watched transaction gets its own.
	runNow := len(t.watches) > 0
	if runNow {
		c.run()
		for key, index := range t.watches {
			c.entry.Watches = append(c.entry.Watches, filter.Watch{Key: key, Index: index})
		}
	}
	opening := len(c.steps)
	c.steps = append(c.steps, step{replies: len(t.queue)})
	for _, queued := range t.queue {
		c.addStep(queued.command, queued.args)
		runNow = runNow || queued.command.flags&affectsNext != 0
	}
	t.end()
	if c.steps[opening].end, c.sealed = len(c.steps), len(c.steps); runNow {
		c.run()
	}
}

// openTransaction starts EXEC's reply, and reports whether its steps are to run.
func (c *client) openTransaction(opening *step, steps []step, e *execution) bool {
	writes := e.refusal != nil && slices.ContainsFunc(steps, func(s step) bool { return s.mutation != nil })
	switch {
	case writes && filter.Unreachable(e.refusal):
		c.fail(e.refusal)
	case e.cancelled:
		c.out.NullArray()
	case e.inDoubt && len(c.entry.Watches) > 0:
		c.fail(filter.ErrCutOff)
	case writes:
		c.fail(replyErrorf("EXECABORT Transaction discarded because of: %v", e.refusal))
	default:
		c.out.Array(opening.replies)
		return true
	}
	return false
}

func discard(c *client, _ [][]byte) {
	if !c.transaction.open {
		c.answerError(replyError("ERR DISCARD without MULTI"))
		return
	}
	c.transaction.end()
	c.answer("OK")
}

func watch(c *client, args [][]byte) {
	t := &c.transaction
	if t.open {
		c.answerError(replyError("ERR WATCH inside MULTI is not allowed"))
		return
	}
	if err := t.charge(args); err != nil {
		c.answerError(err)
		return
	}
	c.run()
	// Neither a write that is on its way here nor the removal of a key that has
	// expired already may count as a change. If this fails, EXEC merely does too.
	if c.confirm() == nil {
		_ = c.server.Keyspace.ExpireDue()
	}
	if t.watches == nil {
		t.watches = map[filter.Key]uint64{}
	}
	c.server.Keyspace.Read(func(v filter.View) {
		for _, name := range args[1:] {
			if _, watched := t.watches[c.key(name)]; !watched {
				t.watches[c.key(name)] = v.Index()
			}
		}
	})
	c.answer("OK")
}

func unwatch(c *client, _ filter.View, _ [][]byte) error {
	c.transaction.end()
	c.out.OK()
	return nil
}
