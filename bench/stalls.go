//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/bench/load"
)

const (
	lookupInterval = 200 * time.Microsecond
	addInterval    = 10 * time.Millisecond
	addBatch       = 100
	watchTime      = 2 * time.Second // for an event that has no end of its own
	streamIDs      = 1 << 24         // for each run's adds
)

// stalls times steady lookups, beside steady adds, for as long as something happens to a large filter.
type stalls struct {
	event      event
	thousandth uint64 // of the filter's bytes
}

// event is what happens to the filter.
type event interface {
	// arrange readies the filter for a run, and returns how many ids it holds, from 0.
	arrange(ctx context.Context, s *subject, st stalls, run uint64) (present uint64, err error)
	happen(ctx context.Context, s *subject, st stalls) error
}

// filter takes 10.6 bits for each item of its capacity.
func (st stalls) filter() filter {
	return filter{family: "BF", key: "huge", items: 760 * st.thousandth, reserved: true}
}

// held is enough items to put 16 in each 4 KiB of the filter, which makes all of it resident.
func (st stalls) held() uint64 { return 4 * st.thousandth }

func (stalls) prepare(context.Context, *subject) error { return nil }

func (st stalls) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	present, err := st.event.arrange(ctx, s, st, number)
	if err := cmp.Or(err, s.rig.Settle(ctx)); err != nil {
		return sample{}, err
	}
	f := st.filter()
	timings, err := paceDuring(ctx, s, number, func() error { return st.event.happen(ctx, s, st) },
		load.Stream{Command: f.command("BF.EXISTS", 1, 0, present), Interval: lookupInterval},
		load.Stream{Command: inOrder(f.command("BF.MADD", addBatch, 1<<31+number*streamIDs, streamIDs)), Interval: addInterval})
	if err := errors.Join(err, st.checkSize(ctx, s)); err != nil {
		return sample{}, err
	}
	lookups := timings[0]
	if lookups.Ones != lookups.Items {
		return sample{}, fmt.Errorf("%d false negatives in %d lookups", lookups.Items-lookups.Ones, lookups.Items)
	}
	return sample{value: lookups.Quantile(0.999).Seconds(), p99: lookups.Quantile(0.99), longest: lookups.Quantile(1)}, nil
}

// paceDuring sends the streams from just before it calls happen until that returns.
func paceDuring(ctx context.Context, s *subject, seed uint64, happen func() error, streams ...load.Stream) ([]load.Timings, error) {
	during, end := context.WithCancel(ctx)
	defer end()
	outcome := make(chan error, 1)
	time.AfterFunc(addInterval, func() { // by when the streams flow
		outcome <- happen()
		end()
	})
	timings, err := load.Pace(during, s.Addr, seed, streams...)
	return timings, errors.Join(err, <-outcome)
}

// checkSize fails unless the filter has its stated size, and the server about that much resident.
func (st stalls) checkSize(ctx context.Context, s *subject) error {
	size, errSize := s.Do(ctx, "MEMORY", "USAGE", st.filter().key).Uint64()
	resident, errResident := s.ResidentBytes()
	if err := errors.Join(errSize, errResident); err != nil {
		return err
	}
	if _, fresh := st.event.(growing); size < 1000*st.thousandth || (resident < size*9/10 && !fresh) {
		return fmt.Errorf("the filter has only %d bytes, and the server %d resident", size, resident)
	}
	return nil
}

// idling is the reference, in which nothing happens.
type idling struct{}

func (idling) arrange(ctx context.Context, s *subject, st stalls, _ uint64) (uint64, error) {
	return st.held(), s.fill(ctx, st.filter(), st.held())
}

func (idling) happen(context.Context, *subject, stalls) error {
	time.Sleep(watchTime)
	return nil
}

// snapshotting saves a filter of which every page has changed.
type snapshotting struct{}

func (snapshotting) arrange(ctx context.Context, s *subject, st stalls, run uint64) (uint64, error) {
	present := st.held() + run*st.thousandth // 65 new items a page
	return present, s.fill(ctx, st.filter(), present)
}

func (snapshotting) happen(ctx context.Context, s *subject, _ stalls) error {
	return s.Do(ctx, "SAVE").Err()
}

// rebuilding replaces the filter with one as large, from a file.
type rebuilding struct{}

func (rebuilding) arrange(ctx context.Context, s *subject, st stalls, run uint64) (uint64, error) {
	if run > 1 {
		return st.held(), nil
	}
	return st.held(), errors.Join(s.fill(ctx, st.filter(), st.held()), lines.write(s.Scratch(lines.name), st.held()))
}

func (rebuilding) happen(ctx context.Context, s *subject, st stalls) error {
	// At idle priority, the command does not hold up the lookups that share its core.
	_, err := execute(ctx, "chrt", "--idle", "0", s.Program, "rebuild", st.filter().key, "--url", s.URL,
		"--from", s.Scratch(lines.name), "--capacity", fmt.Sprint(st.filter().items), "--source-is-current", "--force")
	return err
}

// growing has the stream of adds overflow a small first layer, and start to fill a huge second one.
type growing struct{ idling }

func (growing) arrange(ctx context.Context, s *subject, st stalls, _ uint64) (uint64, error) {
	const expansion = 580 // the second layer takes 14 bits an item
	first := filter{family: "BF", key: st.filter().key, items: st.thousandth}
	if err := s.drop(ctx, first.key); err != nil {
		return 0, err
	}
	if err := s.Do(ctx, "BF.RESERVE", first.key, errorRate, first.items, "EXPANSION", expansion).Err(); err != nil {
		return 0, err
	}
	return first.items, s.fill(ctx, first, first.items)
}
