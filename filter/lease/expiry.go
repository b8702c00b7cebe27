package lease

import "time"

// sweepGap keeps a stream of deadlines from waking the sweeper once for each.
const sweepGap = 10 * time.Millisecond

// sweeper frees entries and wakes their waiters when no caller comes to do it.
// Its timer runs only while there are entries.
type sweeper struct {
	timer  *time.Timer
	due    time.Duration // 0 unless the timer is running
	closed bool
}

// expire removes the entries whose time has come, and returns the time.
func (t *Table) expire() time.Duration {
	now := t.uptime()
	for len(t.expiring) > 0 && t.expiring[0].deadline <= now {
		e := t.expiring[0]
		if e.holder == nil {
			t.unmark(e)
		} else {
			t.noteLapse(e.holder)
			t.release(e)
		}
		t.settle(e.guard)
	}
	return now
}

func (t *Table) schedule(now time.Duration) {
	s := &t.sweeper
	if len(t.expiring) == 0 || s.closed {
		return
	}
	due := max(t.expiring[0].deadline, now+sweepGap)
	if s.due != 0 && s.due <= due {
		return
	}
	s.due = due
	if s.timer == nil {
		s.timer = time.AfterFunc(due-now, t.sweep)
	} else {
		s.timer.Reset(due - now)
	}
}

func (t *Table) sweep() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweeper.due = 0
	t.schedule(t.expire())
	if len(t.entries) == 0 { // give back the room that a flood took
		t.entries, t.holders, t.expiring, t.fullest = map[name]*entry{}, map[name]*holder{}, nil, nil
	}
}

// Close stops the table's timer.
func (t *Table) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweeper.closed = true
	if t.sweeper.timer != nil {
		t.sweeper.timer.Stop()
	}
}
