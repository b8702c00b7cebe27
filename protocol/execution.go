package protocol

import (
	"errors"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
)

// flushSize is how much a run of reads replies before it lets go of the lock and sends that.
const flushSize = 1 << 20

// execution is what steps run against: an entry being applied, or only a view.
type execution struct {
	view      filter.View
	tx        *filter.Tx
	refusal   error // from the log, for every mutation
	cancelled bool  // a watched key has changed
	next      int   // the step to perform
	mustWait  bool  // that step needs the gate first
	runsLong  bool  // that step, or its transaction, needs a paced view
}

// run performs the gathered steps. If any writes, the reads ride in the same
// log entry, and so see the writes before them without an fsync each.
func (p *pipeline) run() {
	if len(p.steps) == 0 || p.life.state() >= broken {
		return
	}
	p.output.holdPushes()
	began := p.uptime()
	p.plan()
	if len(p.entry.Mutations) == 0 {
		p.runReading(nil)
	} else {
		p.runWriting()
	}
	p.finished(p.steps, began)
	p.session.Gate.Reset()
	p.readsLong = false
	clear(p.steps)
	clear(p.entry.Mutations)
	p.steps, p.sealed, p.entry = p.steps[:0], 0, filter.Entry{Mutations: p.entry.Mutations[:0]}
}

// plan does all that comes before the lock. It turns the steps that write into the entry's mutations.
func (p *pipeline) plan() {
	session := p.session
	db := session.DB
	for i := range p.steps {
		s := &p.steps[i]
		if s.kind == resolveStep {
			p.resolve(s)
		}
		switch s.kind {
		case writeStep:
			mutation, err := session.Plan(s.command, s.args)
			if err != nil {
				s.kind, s.err = errorStep, err
				continue
			}
			p.entry.Mutations = append(p.entry.Mutations, mutation)
		case prepareStep:
			s.kind = runStep
			s.command, s.err = session.Prepare(s.command, s.args)
			if s.err != nil {
				s.kind = errorStep
			}
		case runStep:
			if s.command.Flags&command.SelectsDB != 0 {
				session.DB = command.DBAfter(session.DB, s.args)
			}
		}
	}
	session.DB = db
}

func (p *pipeline) resolve(s *step) {
	switch resolved, err := s.command.Resolve(p.session, s.command, s.args); {
	case err != nil:
		s.kind, s.err = errorStep, err
	case resolved.Write != nil:
		s.kind, s.command = writeStep, resolved
	default:
		s.kind, s.command = runStep, resolved
	}
}

func (p *pipeline) runWriting() {
	// Nothing can wait once the entry is being applied.
	if p.session.Gate.NeedsKeys() {
		p.expect(p.steps)
		p.session.Gate.WaitForSource(p.ctx)
	}
	if p.observer == nil {
		p.observer = p.observe
	}
	refusal := p.session.Commit(&p.entry, p.observer)
	if refusal != nil {
		p.runReading(refusal)
	}
}

// observe runs on the log's goroutine, while the connection's waits.
func (p *pipeline) observe(tx *filter.Tx) {
	defer p.contain()
	tracker := &p.session.Env().Tracker
	tracker.Writer = &p.session.Tracking
	defer func() { tracker.Writer = nil }()
	p.session.Gate.EnterLog()
	p.perform(&execution{view: tx.View, tx: tx, cancelled: tx.Cancelled})
}

// runReading lets go of the lock to wait for the gate, and to send long replies.
func (p *pipeline) runReading(refusal error) {
	e, keyspace := execution{refusal: refusal}, p.session.Env().Keyspace
	for {
		read := func(v filter.View) {
			e.view, e.cancelled, e.mustWait = v, v.Changed(p.entry.Watches), false
			p.perform(&e)
		}
		if last := &p.steps[len(p.steps)-1]; p.readsLong || e.runsLong || last.kind == runStep && last.command.ReadsLong(last.args) {
			keyspace.ReadLong(read)
		} else {
			keyspace.ReadKeys(func(busy *filter.Busy) bool { return p.needs(busy, p.steps[e.next:]) }, read)
		}
		switch {
		case e.next == len(p.steps):
			return
		case e.mustWait:
			p.waitForGate(p.steps[e.next:])
		case e.runsLong:
		default:
			p.session.Connection.Flush()
			if p.life.state() >= broken {
				return
			}
			p.output.holdPushes()
		}
	}
}

// waitForGate serves all the steps that are left. Only lookups may go ahead of writes
// to other keys: any entry can expire a key, which other commands would have to show.
func (p *pipeline) waitForGate(steps []step) {
	p.expect(steps)
	trustsLease := len(p.entry.Watches) == 0 && !slices.ContainsFunc(steps, func(s step) bool { return s.kind == runStep && !s.command.TrustsLease() })
	p.session.Gate.WaitForKeys(p.ctx, func(busy *filter.Busy) bool {
		return p.needs(busy, steps) || slices.ContainsFunc(steps, func(s step) bool {
			return s.kind == runStep && s.command.ReadsFilters() && s.command.Flags&command.LooksUp == 0
		})
	}, trustsLease)
}

// needs reports whether the steps read anything that an entry is busy with.
func (p *pipeline) needs(busy *filter.Busy, steps []step) bool {
	db := p.session.DB
	for i := range steps {
		switch s := &steps[i]; {
		case s.kind != runStep:
		case s.command.Flags&command.SelectsDB != 0:
			db = command.DBAfter(db, s.args)
		case s.command.Needs(busy, db, s.args):
			return true
		}
	}
	return len(p.entry.Watches) > 0
}

// expect tells the gate which keys the steps will look up, so that one wait serves them all.
func (p *pipeline) expect(steps []step) {
	gate, db := &p.session.Gate, p.session.DB
	for i := 0; i < len(steps) && gate.NeedsKeys(); i++ {
		switch s := &steps[i]; {
		case s.kind != runStep:
		case s.command.Flags&command.SelectsDB != 0:
			db = command.DBAfter(db, s.args)
		default:
			gate.Expect(s.command, db, s.args)
		}
	}
}

// perform runs steps under the keyspace's lock. Outside an entry and a
// transaction it may stop early, for the gate, for a script, or because the replies are long.
func (p *pipeline) perform(e *execution) {
	session := p.session
	for transactionEnd := 0; e.next < len(p.steps); {
		if size := len(session.Out.Bytes); size > flushSize && e.tx == nil && e.next >= transactionEnd {
			return
		} else if size > flushSize && int64(size) > p.maxReply {
			session.Fail(command.Error("ERR the replies to one transaction or batch of writes are too large"))
			p.life.stop(broken, failed)
			e.next = len(p.steps)
			return
		}
		if e.next%filter.MaxProbes == 0 && len(p.steps)-e.next > 2 {
			prefetch(e.view, session.DB, p.steps[e.next:min(len(p.steps), e.next+filter.MaxProbes)])
		}
		s := &p.steps[e.next]
		var err error
		switch s.kind {
		case runStep:
			err = session.Run(s.command, e.view, s.args)
		case writeStep:
			err = e.refusal
			if err == nil {
				err = s.command.Reply(session, e.tx.Next())
			}
		case execStep:
			steps := p.steps[e.next+1 : s.end]
			if !session.Gate.Settled() && p.needsGate(steps) {
				e.mustWait = true // now, as a transaction cannot let go of the lock
				return
			}
			if !e.view.Paced() && slices.ContainsFunc(steps, func(s step) bool { return s.kind == runStep && s.command.RunsScript() }) {
				e.runsLong = true
				return
			}
			transactionEnd = s.end
			opened := p.openTransaction(s, steps, e)
			if !opened {
				e.next += len(steps)
			}
		case statusStep:
			session.Out.Simple(s.status)
		default:
			err = s.err
		}
		if err != nil {
			if errors.Is(err, command.ErrMustWait) {
				e.mustWait = true
				return
			}
			if errors.Is(err, command.ErrRunsLong) {
				e.runsLong = true
				return
			}
			p.fail(s, err)
		}
		e.next++
		if e.next == transactionEnd || e.next > transactionEnd && !s.keepsCaching {
			session.Tracking.Caching = false
		}
		if e.runsLong && e.next >= transactionEnd { // Writers get their turn between two long scripts.
			e.runsLong = false
			return
		}
	}
}

// fail gives the error to each command of a step.
func (p *pipeline) fail(s *step, err error) {
	p.session.Fail(err)
	if s.merged {
		for range s.args[3:] {
			p.session.Fail(err)
		}
	}
}

// prefetch does for one-item commands that could not be merged what a filter does for a batch.
func prefetch(v filter.View, db uint8, steps []step) {
	var room [filter.MaxProbes]filter.Probe
	probes := room[:0]
	for i := range steps {
		if s := &steps[i]; s.command != nil && s.command.Flags&command.PerItem != 0 && !s.merged {
			probes = append(probes, filter.Probe{Name: s.args[1], Item: s.args[2]})
		}
	}
	if len(probes) > 1 {
		v.Prefetch(db, probes)
	}
}
