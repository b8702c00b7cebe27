package protocol

import (
	"bytes"
	"context"
	"log/slog"
	"runtime/debug"
	"time"
	"unsafe"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/protocol/resp"
)

type stepKind uint8

const (
	// A statusStep or an errorStep has its reply already.
	statusStep stepKind = iota
	errorStep
	// A runStep has a Read or Act handler, and a prepareStep becomes one when it is planned.
	runStep
	prepareStep
	writeStep
	// A resolveStep becomes a runStep or a writeStep when it is planned.
	resolveStep
	// An execStep opens EXEC's array.
	execStep
)

// A step is one reply in the making, or several if commands were merged.
type step struct {
	kind         stepKind
	merged       bool
	keepsCaching bool // it does not count as the next command for CLIENT CACHING
	command      *command.Command
	args         [][]byte
	err          error
	status       string
	// An execStep covers this many replies, and the steps before end.
	replies, end int
}

// pipelineEnv is what all of a server's pipelines share.
type pipelineEnv struct {
	ctx     context.Context // ends every wait
	logger  *slog.Logger
	started time.Time
	// maxReply bounds the replies that must be made at once, as a transaction's are.
	maxReply int64
}

// uptime reads only the monotonic clock, which takes half as long as time.Now.
func (e *pipelineEnv) uptime() time.Duration { return time.Since(e.started) }

// activity is what a connection last did, and at what uptime.
type activity struct {
	last    time.Duration
	command *command.Command
}

// pipeline gathers the commands of one read into steps, to run them together. It has no socket.
type pipeline struct {
	*pipelineEnv
	session *command.Session
	life    *lifecycle
	output  *output
	logSlow func(steps []step, took time.Duration)

	steps       []step
	sealed      int  // steps before this one take no more items
	readsLong   bool // a transaction among the steps has a command that does
	entry       filter.Entry
	observer    func(*filter.Tx) // observe, bound once, as binding allocates
	transaction transaction
	activity    activity
	accepted    int64 // commands since the last flush
}

// serve runs every whole request that has been read. An error means that the input is malformed.
func (p *pipeline) serve(in *resp.Reader) error {
	err := p.acceptAll(in)
	p.run()
	p.transaction.outliveBuffer()
	return err
}

func (p *pipeline) acceptAll(in *resp.Reader) error {
	for p.life.state() < closing {
		args, err := in.Next()
		if args == nil {
			return err
		}
		p.accepted++
		p.accept(args, in)
	}
	return nil
}

func (p *pipeline) accept(args [][]byte, in *resp.Reader) {
	cmd, err := p.session.Admit(args)
	p.activity.command = cmd
	if err == nil && p.session.Env().Routes() {
		err = p.session.Route(cmd, args)
	}
	if err != nil {
		p.transaction.spoiled = p.transaction.open
		p.answerError(err)
		return
	}
	if cmd.Prepare != nil {
		p.run() // so that what it gathers includes the effects of the commands before it
	}
	switch {
	case cmd.Control != nil:
		cmd.Control(p.session, args)
	case p.transaction.open:
		p.enqueue(cmd, args)
	case cmd.Alone != nil:
		p.runAlone(cmd, args)
	default:
		p.addStep(cmd, args)
		if cmd.Flags&command.AffectsNext != 0 {
			p.run()
		} else if cmd.Flags&command.PerItem != 0 {
			p.mergeRepeats(in.Repeats())
		}
	}
}

// addStep merges a run of one-item commands on one key, so that their memory
// is fetched together. The items take the place of the arguments after them.
func (p *pipeline) addStep(cmd *command.Command, args [][]byte) {
	if cmd.Flags&command.PerItem != 0 && len(p.steps) > p.sealed {
		if last := &p.steps[len(p.steps)-1]; last.command == cmd && bytes.Equal(last.args[1], args[1]) {
			last.args, last.merged = append(last.args, args[2]), true
			return
		}
	}
	kind := runStep
	switch {
	case cmd.Write != nil:
		kind = writeStep
	case cmd.Prepare != nil:
		kind = prepareStep
	case cmd.Resolve != nil:
		kind = resolveStep
	}
	p.steps = append(p.steps, step{kind: kind, command: cmd, args: args, keepsCaching: cmd.Flags&command.KeepsCaching != 0})
}

// mergeRepeats does what addStep would for the requests that follow with only another item.
func (p *pipeline) mergeRepeats(items [][]byte) {
	if len(items) > 0 {
		last := &p.steps[len(p.steps)-1]
		last.args, last.merged = append(last.args, items...), true
		p.accepted += int64(len(items))
	}
}

func (p *pipeline) answer(status string) {
	p.steps = append(p.steps, step{kind: statusStep, status: status, keepsCaching: p.transaction.open})
}

func (p *pipeline) answerError(err error) {
	p.steps = append(p.steps, step{kind: errorStep, err: err, keepsCaching: p.transaction.open})
}

func (p *pipeline) runAlone(cmd *command.Command, args [][]byte) {
	s := p.session
	p.run()
	if len(s.Out.Bytes) > flushSize {
		s.Connection.Flush()
	}
	if p.life.state() >= broken {
		return
	}
	began := p.uptime()
	s.Tracking.Caching = false
	if err := cmd.Alone(s, args); err != nil {
		s.Fail(err)
	}
	if cmd.Flags&command.Privileged != 0 {
		p.finished([]step{{command: cmd, args: args}}, began)
	} else {
		p.activity.last = began // it may have waited on purpose, which is not slowness
	}
}

// finished notes that steps ran from an uptime until now.
func (p *pipeline) finished(steps []step, began time.Duration) {
	p.activity.last = p.uptime()
	if took := p.activity.last - began; p.session.Env().SlowLog.IsSlow(took) {
		p.logSlow(steps, took)
	}
}

// contain, when deferred, keeps a handler's panic to its own connection.
func (p *pipeline) contain() {
	if cause := recover(); cause != nil {
		p.logger.Error("closing a connection after a panic", "cause", cause, "stack", string(debug.Stack()))
		p.session.Out.Bytes = nil
		p.life.stop(broken, failed)
	}
}

// held is the bytes of memory in the steps and the transaction.
func (p *pipeline) held() int { return cap(p.steps)*int(unsafe.Sizeof(step{})) + p.transaction.size }

func (p *pipeline) trim() {
	if !p.transaction.open {
		p.transaction.queue = nil
	}
	p.steps, p.entry = nil, filter.Entry{}
}
