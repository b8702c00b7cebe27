//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/bench/load"
	"github.com/weir/weir/bench/rig"
)

// scenario is the work of a row. Runs are numbered from 1, which leaves 0 for warming up.
type scenario interface {
	prepare(ctx context.Context, s *subject) error
	run(ctx context.Context, s *subject, number uint64) (sample, error)
}

func warmUp(ctx context.Context, work scenario, s *subject) error {
	_, err := work.run(ctx, s, 0)
	return err
}

// share gives each run of a writing scenario ids of its own.
func (p plan) share(ids, run uint64) (from, length uint64) {
	length = ids / (p.runs + 1)
	return run * length, length
}

// lookups asks a full filter about ids of which half are present.
type lookups struct {
	command string
	shape   shape
	filter  filter
}

func (l lookups) prepare(ctx context.Context, s *subject) error {
	if err := s.fill(ctx, l.filter, l.filter.items); err != nil {
		return err
	}
	return s.requirePresent(ctx, l.workload(s.duration/4, l.filter.items))
}

func (l lookups) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	ones := 0.5
	if l.filter.family == "CF" && !l.filter.reserved {
		ones = unchecked // RedisBloom's false positives grow with each table
	}
	return s.drive(ctx, l.workload(s.duration, 2*l.filter.items), ones)
}

func (l lookups) workload(duration time.Duration, ids uint64) load.Workload {
	return l.shape.workload(duration, l.filter.command(l.command, l.shape.items, 0, ids))
}

// misses asks about a key that does not exist, so the server parses and replies but does no filter work.
type misses struct {
	command string
	shape   shape
}

func (misses) prepare(context.Context, *subject) error { return nil }

func (m misses) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	return s.drive(ctx, lookups{m.command, m.shape, filter{key: "missing"}}.workload(s.duration, 1<<32), 0)
}

// adds puts new items in a filter that stays within its capacity.
type adds struct {
	command string
	shape   shape
	filter  filter
}

func (a adds) prepare(ctx context.Context, s *subject) error {
	if err := s.fill(ctx, a.filter, 0); err != nil {
		return err
	}
	return warmUp(ctx, a, s)
}

func (a adds) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	from, ids := s.share(a.filter.items, number)
	return s.drive(ctx, a.shape.workload(s.duration, inOrder(a.filter.command(a.command, a.shape.items, from, ids))), 1)
}

// alternation adds new items, and between them looks up others of which half are present.
type alternation struct {
	shape  shape
	filter filter
}

func (a alternation) present() uint64 { return max(wholeBatches(a.filter.items/100), fillBatch) }

func (a alternation) prepare(ctx context.Context, s *subject) error {
	if err := s.fill(ctx, a.filter, a.present()); err != nil {
		return err
	}
	return warmUp(ctx, a, s)
}

func (a alternation) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	asked := 2 * a.present()
	from, ids := s.share(a.filter.items-a.present(), number)
	return s.drive(ctx, a.shape.workload(s.duration,
		inOrder(a.filter.command("BF.ADD", 1, asked+from, ids)),
		a.filter.command("BF.EXISTS", 1, 0, asked)), 0.75)
}

// filling takes a new filter up to its capacity, however long that lasts.
type filling struct{ filter filter }

func (filling) prepare(context.Context, *subject) error { return nil }

func (f filling) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	if err := s.drop(ctx, f.filter.key); err != nil {
		return sample{}, err
	}
	if err := s.fill(ctx, f.filter, 0); err != nil {
		return sample{}, err
	}
	return s.drive(ctx, f.filter.filler(0, f.filter.items), 1)
}

// crowding makes many small filters in an empty server.
type crowding struct{ filter filter }

func (crowding) prepare(context.Context, *subject) error { return nil }

func (c crowding) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	if err := errors.Join(s.Do(ctx, "FLUSHALL").Err(), s.rig.Settle(ctx)); err != nil {
		return sample{}, err
	}
	return s.drive(ctx, c.filter.filler(0, c.filter.items), 1)
}

// deletes removes items from a cuckoo filter that starts full.
type deletes struct {
	shape  shape
	filter filter
}

func (d deletes) prepare(ctx context.Context, s *subject) error {
	return s.fill(ctx, d.filter, d.filter.items)
}

func (d deletes) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	from, ids := s.share(d.filter.items, number)
	return s.drive(ctx, d.shape.workload(s.duration, inOrder(d.filter.command("CF.DEL", 1, from, ids))), 1)
}

// footprint is the memory of a server that holds nothing but these filters.
type footprint struct{ filter filter }

func (f footprint) prepare(ctx context.Context, s *subject) error {
	return s.fill(ctx, f.filter, f.filter.items)
}

func (footprint) run(_ context.Context, s *subject, _ uint64) (sample, error) {
	resident, err := s.ResidentBytes()
	return sample{value: float64(resident)}, err
}

// resting is the CPU that a server uses while it holds a filter and connections, and gets no request.
type resting struct{ filter filter }

func (r resting) prepare(ctx context.Context, s *subject) error {
	return s.fill(ctx, r.filter, r.filter.items)
}

func (r resting) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	for range unpipelined.connections {
		client := s.Client()
		defer client.Close()
		if err := client.Do(ctx, "BF.EXISTS", r.filter.key, load.Item(0)).Err(); err != nil {
			return sample{}, err
		}
	}
	time.Sleep(s.duration) // for whatever follows a request
	before, errBefore := rig.CPUTime(s.PID())
	start := time.Now()
	time.Sleep(2 * s.duration)
	after, errAfter := rig.CPUTime(s.PID())
	return sample{value: float64(after-before) / float64(time.Since(start))}, errors.Join(errBefore, errAfter)
}

// restart adds the last tenth of a filter's items, a part in each run, so both
// servers have the same writes to recover. It kills the server as the part
// ends, with adds in flight, and times how long it takes to answer a lookup again.
type restart struct{ filter filter }

func (r restart) filledBy(s *subject, run uint64) uint64 {
	part := max(wholeBatches(r.filter.items/10/s.runs), fillBatch)
	return r.filter.items - min(r.filter.items, (s.runs-run)*part)
}

func (r restart) prepare(ctx context.Context, s *subject) error {
	if err := s.fill(ctx, r.filter, r.filledBy(s, 0)); err != nil {
		return err
	}
	return s.MakeDurable(ctx)
}

func (r restart) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	from, to := r.filledBy(s, number-1), r.filledBy(s, number)
	part := r.filter.filler(from, to)
	part.Interrupt = s.Kill
	result, err := s.send(ctx, part)
	if err != nil {
		return sample{}, err
	}
	measured, err := s.timeRestart(ctx, r.filter.key)
	if err != nil {
		return sample{}, err
	}
	// Only the adds from the first unanswered one on are sent again, so the rest must have survived.
	if _, err := s.send(ctx, r.filter.filler(from+result.Items, to)); err != nil {
		return sample{}, err
	}
	s.filled[r.filter.key] = to
	recent := inOrder(r.filter.command("BF.MEXISTS", fillBatch, from, to-from))
	return measured, s.requirePresent(ctx, bulk.workload(0, recent))
}

// timeRestart times a killed server from its start until it answers a lookup.
func (s *subject) timeRestart(ctx context.Context, key string) (sample, error) {
	start := time.Now()
	if err := s.Restart(); err != nil {
		return sample{}, err
	}
	err := s.Do(ctx, "BF.EXISTS", key, load.Item(0)).Err()
	return sample{value: time.Since(start).Seconds()}, err
}

// reloading restarts a server that has many filters, all of them in a snapshot.
type reloading struct{ filter filter }

func (r reloading) prepare(ctx context.Context, s *subject) error {
	return errors.Join(s.fill(ctx, r.filter, r.filter.items), s.Do(ctx, "SAVE").Err())
}

func (r reloading) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	s.Kill()
	measured, err := s.timeRestart(ctx, r.filter.key)
	if err != nil {
		return sample{}, err
	}
	return measured, s.requirePresent(ctx, pipelined.workload(s.duration/4, r.filter.command("BF.EXISTS", 1, 0, r.filter.items)))
}
