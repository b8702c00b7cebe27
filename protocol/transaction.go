package protocol

import (
	"bytes"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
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
	command *command.Command
	args    [][]byte
}

// end keeps only the queue's room.
func (t *transaction) end() {
	clear(t.queue)
	*t = transaction{queue: t.queue[:0]}
}

func transactionCommands() []*command.Command {
	return []*command.Command{
		{Usage: "MULTI", Summary: "Starts queueing commands.", Flags: command.WhileLoading, Control: multi},
		{Usage: "EXEC", Summary: "Runs the queue, atomically to readers and across a crash.", Flags: command.WhileLoading, Control: exec},
		{Usage: "DISCARD", Summary: "Drops the queue.", Flags: command.WhileLoading, Control: discard},
		{Usage: "WATCH key...", Summary: "Makes the next `EXEC` fail if one of the keys is written to first.", Control: watch},
		{Usage: "UNWATCH", Summary: "Forgets the watched keys.", Flags: command.WhileLoading | command.AffectsNext, Act: unwatch},
	}
}

func multi(s *command.Session, _ [][]byte) {
	p := pipelineOf(s)
	if p.transaction.open {
		p.answerError(command.Error("ERR MULTI calls can not be nested"))
		return
	}
	p.transaction.open = true
	p.answer("OK")
}

const errTransactionSize = command.Error("ERR the transaction is larger than 256 MiB")

// charge counts the memory that holding on to args takes, and that of the items to be split out of them.
func (t *transaction) charge(args [][]byte, joinedItems int) error {
	const commandOverhead, argOverhead = 200, 24
	size := t.size + commandOverhead + joinedItems*argOverhead
	for _, arg := range args {
		size += len(arg) + argOverhead
	}
	if size > maxTransactionSize {
		return errTransactionSize
	}
	t.size = size
	return nil
}

func (p *pipeline) enqueue(cmd *command.Command, args [][]byte) {
	t := &p.transaction
	err := t.charge(args, cmd.JoinedItems(args))
	if cmd.Alone != nil {
		err = command.Error("ERR Command not allowed inside a transaction")
	}
	if err != nil {
		t.spoiled, t.queue, t.copied = true, nil, 0
		p.answerError(err)
		return
	}
	p.answer("QUEUED")
	if !t.spoiled {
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

func exec(s *command.Session, _ [][]byte) {
	p := pipelineOf(s)
	t := &p.transaction
	if !t.open {
		p.answerError(command.Error("ERR EXEC without MULTI"))
		return
	}
	if t.spoiled {
		t.end()
		p.answerError(command.Error("EXECABORT Transaction discarded because of previous errors."))
		return
	}
	if err := t.route(s); err != nil {
		t.end()
		p.answerError(err)
		return
	}
	// A changed key cancels a whole log entry, so a watched transaction gets its own.
	runNow := len(t.watches) > 0
	if runNow {
		p.run()
		for key, index := range t.watches {
			p.entry.Watches = append(p.entry.Watches, filter.Watch{Key: key, Index: index})
		}
	}
	opening := len(p.steps)
	p.steps = append(p.steps, step{kind: execStep, replies: len(t.queue)})
	for _, queued := range t.queue {
		p.addStep(queued.command, queued.args)
		runNow = runNow || queued.command.Flags&command.AffectsNext != 0
		p.readsLong = p.readsLong || queued.command.ReadsLong(queued.args)
	}
	t.end()
	p.steps[opening].end, p.sealed = len(p.steps), len(p.steps)
	if runNow {
		p.run()
	}
}

// route fails unless all of the queue's keys are in one slot, which is still here.
func (t *transaction) route(s *command.Session) error {
	if s.Env().Cluster == nil {
		return nil
	}
	var destination command.Destination
	for _, queued := range t.queue {
		if err := destination.Include(queued.command, queued.args); err != nil {
			return err
		}
	}
	return s.RouteTo(destination)
}

// needsGate reports whether a transaction's outcome depends on this node's copy being current.
func (p *pipeline) needsGate(steps []step) bool {
	return len(p.entry.Watches) > 0 || slices.ContainsFunc(steps, func(s step) bool { return s.kind == runStep && s.command.ReadsFilters() })
}

// openTransaction starts EXEC's reply, and reports whether its steps are to run.
func (p *pipeline) openTransaction(opening *step, steps []step, e *execution) bool {
	s := p.session
	refused := e.refusal != nil && slices.ContainsFunc(steps, func(s step) bool { return s.kind == writeStep })
	switch {
	case refused && filter.Unreachable(e.refusal):
		s.Fail(e.refusal)
	case e.cancelled:
		s.Out.NullArray()
	case len(p.entry.Watches) > 0 && s.Gate.AskGroup(e.view) != nil:
		s.Fail(filter.ErrCutOff)
	case refused:
		s.Fail(command.Errorf("EXECABORT Transaction discarded because of: %v", e.refusal))
	default:
		s.Out.Array(opening.replies)
		return true
	}
	return false
}

func discard(s *command.Session, _ [][]byte) {
	p := pipelineOf(s)
	if !p.transaction.open {
		p.answerError(command.Error("ERR DISCARD without MULTI"))
		return
	}
	p.transaction.end()
	p.answer("OK")
}

func watch(s *command.Session, args [][]byte) {
	p := pipelineOf(s)
	t := &p.transaction
	if t.open {
		p.answerError(command.Error("ERR WATCH inside MULTI is not allowed"))
		return
	}
	if err := t.charge(args, 0); err != nil {
		p.answerError(err)
		return
	}
	p.run()
	// Neither a write that is on its way here nor the removal of a key that has
	// expired already may count as a change. If this fails, EXEC merely does too.
	if s.Confirm() == nil {
		_ = s.Env().Keyspace.ExpireDue()
	}
	if t.watches == nil {
		t.watches = map[filter.Key]uint64{}
	}
	s.Env().Keyspace.Read(func(v filter.View) {
		for _, name := range args[1:] {
			if _, watched := t.watches[s.Key(name)]; !watched {
				t.watches[s.Key(name)] = v.Index()
			}
		}
	})
	p.answer("OK")
}

func unwatch(s *command.Session, _ filter.View, _ [][]byte) error {
	pipelineOf(s).transaction.end()
	s.Out.OK()
	return nil
}
