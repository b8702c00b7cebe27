package command

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/lease"
)

// A row that a load found, and that this node's copy of the filter lacks, is only a
// suspect. Its add may be on its way from another member, from a change stream, or
// from a writer that has just committed. GUARD.DONE waits for none of them:
//
//	DONE FOUND -> gate -> still lacking: count it as missed
//	                        |  if it was an audit
//	                      addGrace -> gate -> still lacking: add it, end the trust, rebuild
//
// If a gate fails, or the filter is rebuilt meanwhile, the suspect is dropped.
// A filter that is wrong will be caught again.

const (
	// addGrace is how long a writer may take from its commit to its add. docs/guard.md states it.
	addGrace = time.Second
	// maxInquiries bounds the goroutines that wait on suspects' behalf.
	maxInquiries = 1024
)

// An inquiry follows the suspects of one GUARD.DONE.
type inquiry struct {
	env *Env
	key filter.Key
	// rebuiltAt tells the filter that was suspected from its successor.
	rebuiltAt int64
	suspects  []lease.Suspect
}

// reportFound ends the leases on items that exist, and looks into those that the filter lacks.
func (s *Session) reportFound(v filter.View, caller lease.Caller, items [][]byte) (held int) {
	held, suspects := s.env.leases.Found(caller, items, func(i int) bool {
		return lacks(v.Get(caller.DB, caller.Key), items[i:i+1], s.scratch(1))
	})
	if len(suspects) == 0 {
		return held
	}
	q := &inquiry{env: s.env, key: s.Key(caller.Key), suspects: suspects}
	q.rebuiltAt = rebuiltAt(v.At(q.key))
	for i := range suspects {
		suspects[i].Item = bytes.Clone(suspects[i].Item)
	}
	if s.Gate.exists() {
		s.env.inquire(q.countAndPursue)
	} else if q.count() {
		s.env.inquire(q.pursue)
	}
	return held
}

// lacks reports whether f, which may be nil, says "absent" for the one item. Found is room for the answer.
func lacks(f *filter.Filter, item [][]byte, found []bool) bool {
	return f != nil && f.Lookup(item, found) == nil && !found[0]
}

func rebuiltAt(f *filter.Filter) int64 {
	rebuilt, _ := f.Rebuilt()
	return rebuilt.Time
}

// inquire runs work in the background, unless too much is running already.
func (e *Env) inquire(work func(context.Context)) {
	e.inquiries.TryGo(func() error {
		work(e.ctx)
		return nil
	})
}

// Drain waits for the work that commands left running. Call it once the context has ended and no command runs.
func (e *Env) Drain() { _ = e.inquiries.Wait() }

func (q *inquiry) countAndPursue(ctx context.Context) {
	q.lookAgain(ctx, func(filter.View, *filter.Filter) {})
	if q.count() {
		q.pursue(ctx)
	}
}

// count counts the suspects as missed. It keeps those that an audit found, and reports whether there are any.
func (q *inquiry) count() bool {
	q.env.leases.CountMissed(q.key.DB, []byte(q.key.Name), len(q.suspects))
	q.suspects = slices.DeleteFunc(q.suspects, func(s lease.Suspect) bool { return !s.Audited })
	return len(q.suspects) > 0
}

// pursue repairs the filter if nobody adds the suspects in time.
func (q *inquiry) pursue(ctx context.Context) {
	select {
	case <-time.After(addGrace):
	case <-ctx.Done():
		return
	}
	var entry filter.Entry
	q.lookAgain(ctx, func(v filter.View, f *filter.Filter) { entry.Mutations = q.repairs(v, f) })
	if entry.Mutations == nil {
		return
	}
	logger := q.env.Logger.With("db", q.key.DB, "key", q.key.Name)
	if err := q.env.Keyspace.Commit(&entry, nil); err != nil {
		logger.Error("an audit found a row that the filter lacks, and could not add it", "error", err)
		return
	}
	const shown = 128
	item := q.suspects[0].Item
	logger = logger.With("item", string(item[:min(len(item), shown)]))
	if endsTrust := len(entry.Mutations) > 1; endsTrust {
		logger.Warn("an audit found a row that the filter lacked, so the filter is not trusted until it is rebuilt")
	} else {
		logger.Warn("an audit found a row that the filter lacked, and added it; is the id spelt as in the table?")
	}
}

func (q *inquiry) repairs(v filter.View, f *filter.Filter) []filter.Mutation {
	add := &filter.Add{Key: q.key, Settings: filter.Settings{Kind: f.Kind()}, NoCreate: true, MaxTables: q.env.defaults.Load().maxTables}
	for _, suspect := range q.suspects {
		add.Items = append(add.Items, suspect.Item)
	}
	switch {
	case !f.Trusted(): // it may have been withdrawn for a bulk load, which a rebuild must not overtake
		return []filter.Mutation{add}
	case !q.env.alarms.raise(v, q.key, add.Items[0]):
		return []filter.Mutation{add}
	case v.Declared(q.key) != nil:
		return []filter.Mutation{add, &filter.Invalidate{Key: q.key}}
	}
	return []filter.Mutation{add, &filter.Distrust{Key: q.key}}
}

// lookAgain passes the gate, and keeps the suspects that the filter is then sure to lack. If there are any, it calls then.
func (q *inquiry) lookAgain(ctx context.Context, then func(filter.View, *filter.Filter)) {
	if !q.passGate(ctx) {
		q.suspects = nil
		return
	}
	q.env.Keyspace.Read(func(v filter.View) {
		f, found := v.At(q.key), make([]bool, 1)
		q.suspects = slices.DeleteFunc(q.suspects, func(s lease.Suspect) bool {
			return !lacks(f, [][]byte{s.Item}, found) || rebuiltAt(f) != q.rebuiltAt
		})
		if len(q.suspects) > 0 {
			then(v, f)
		}
	})
}

// passGate waits for the source even if its gate is open, as that may allow the filter to lag.
func (q *inquiry) passGate(ctx context.Context) bool {
	source, group := q.env.SourceGate, q.env.GroupGate
	if source != nil && len(source.Wait(ctx, []filter.Key{q.key})) > 0 {
		return false
	}
	return group == nil || group.Open() || group.Wait(nil) == nil
}
