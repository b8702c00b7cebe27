package command

import (
	"bytes"
	"maps"
	"sync"
	"time"

	"github.com/weir/weir/filter"
)

// A database may find a row under a spelling that its table does not hold, as it finds 7 for 007. No
// rebuild adds that spelling, so whoever asks for such ids could end the trust after every rebuild.
// An alarm is therefore judged by the rebuild that follows it. If the new filter lacks the item too,
// the alarm was false, and the key's audits leave its trust alone for a time that doubles with each such alarm.

// docs/guard.md states these.
const (
	firstQuietTime = 10 * time.Minute
	lastQuietTime  = 24 * time.Hour
)

// maxAlarmItem bounds the bytes that are kept of an item. An alarm about a longer one counts as false.
const maxAlarmItem = 4 << 10

// An alarm is an audit's latest ending of a key's trust.
type alarm struct {
	item      []byte
	rebuiltAt int64 // of the filter that lacked the item
	judged    bool
	// quietTime is 0 unless the last alarm to be judged was false.
	quietTime  time.Duration
	quietUntil time.Time
}

// alarms is safe for concurrent use, and its zero value is ready.
type alarms struct {
	mu    sync.Mutex
	byKey map[filter.Key]*alarm
}

// raise reports whether an item that the trusted filter at key lacks is to end its trust.
func (as *alarms) raise(v filter.View, key filter.Key, item []byte) bool {
	as.mu.Lock()
	defer as.mu.Unlock()
	f, a := v.At(key), as.byKey[key]
	if a == nil {
		a = as.add(v, key)
	} else if !a.judged && rebuiltAt(f) != a.rebuiltAt {
		a.judge(f)
	}
	if time.Now().Before(a.quietUntil) {
		return false
	}
	a.item, a.rebuiltAt, a.judged = bytes.Clone(item[:min(len(item), maxAlarmItem)]), rebuiltAt(f), false
	return true
}

// add also forgets the keys that have gone.
func (as *alarms) add(v filter.View, key filter.Key) *alarm {
	if as.byKey == nil {
		as.byKey = map[filter.Key]*alarm{}
	}
	maps.DeleteFunc(as.byKey, func(key filter.Key, _ *alarm) bool { return v.At(key) == nil })
	as.byKey[key] = new(alarm)
	return as.byKey[key]
}

func (a *alarm) judge(rebuilt *filter.Filter) {
	a.judged = true
	if !lacks(rebuilt, [][]byte{a.item}, make([]bool, 1)) {
		a.quietTime = 0
		return
	}
	a.quietTime = min(max(2*a.quietTime, firstQuietTime), lastQuietTime)
	a.quietUntil = time.Now().Add(a.quietTime)
}
