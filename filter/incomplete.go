package filter

import (
	"math"
	"time"

	"github.com/weir/weir/internal/codec"
)

// Invalidate says that a declared filter may lack items of its source. It is unbuilt from this
// entry on, and so is rebuilt at once. A rebuild that is running ends, as it may lack them too.
type Invalidate struct{ Key Key }

func (*Invalidate) op() op { return opInvalidate }

func (*Invalidate) level() Level { return SecondLevel }

func (m *Invalidate) code(c *codec.Codec) { m.Key.code(c) }

func (m *Invalidate) apply(tx *Tx) Result {
	if tx.Declared(m.Key) == nil {
		return Result{Err: ErrUndeclared}
	}
	tx.invalidate(tx.At(m.Key), true)
	return Result{}
}

// Heartbeat records that a keyspace with declared keys is in use. One that comes
// after a long silence may be in an old copy of the directory, whose sources have moved on.
type Heartbeat struct {
	// MaxSilence is the longest time since the last one that leaves the filters of live sources complete.
	MaxSilence time.Duration
}

func (*Heartbeat) op() op { return opHeartbeat }

func (*Heartbeat) level() Level { return SecondLevel }

func (m *Heartbeat) code(c *codec.Codec) { codec.Int(c, &m.MaxSilence) }

// The result's N is the number of filters that it made unbuilt.
func (m *Heartbeat) apply(tx *Tx) (result Result) {
	if tx.now-tx.LastHeartbeat() > m.MaxSilence.Milliseconds() {
		result.N = tx.invalidateLive()
	}
	tx.ks.header.heartbeat = tx.now
	return result
}

// LastHeartbeat is in Unix milliseconds. It means nothing while no key is declared.
func (v View) LastHeartbeat() int64 { return v.ks.header.heartbeat }

// invalidateLive invalidates each declared filter whose source is live, and counts them.
func (tx *Tx) invalidateLive() (count int64) {
	for _, key := range tx.DeclaredKeys() {
		if d, f := tx.Declared(key), tx.At(key); d.Live && f.Is(d.Settings.Kind) {
			tx.invalidate(f, true)
			count++
		}
	}
	return count
}

// invalidate makes a declared filter unbuilt. It allocates nothing, so the memory limit cannot
// stop it. LostAdds means that there may be acknowledged adds of which the filter knows nothing.
func (tx *Tx) invalidate(f *Filter, lostAdds bool) {
	if f.state == Loading { // its bytes do not make a filter yet
		tx.remove(f)
		return
	}
	lostAdds = lostAdds || f.MayOutdateExports()
	f.endRebuild()
	if f.state != Unbuilt {
		f.state, f.ensureExtras().rebuild = Unbuilt, new(rebuildState)
	}
	f.trusted, f.rebuild().lostAdds, f.extras.lastClaimed = false, lostAdds, 0
	tx.Declared(f.Key()).Invalidated = tx.Index()
	tx.wrote(f)
	tx.ks.listener.Replaced(f.Key(), tx.Index())
}

// invalidateForNewSource also forgets the last rebuild, which is no measure for the next.
func (tx *Tx) invalidateForNewSource(f *Filter) {
	f.ensureExtras().rebuilt = nil
	tx.invalidate(f, false)
}

// tookAdds reports whether f, which may be nil, has had adds that no export is known to hold.
func (f *Filter) tookAdds() bool { return f != nil && (f.addedTo || f.MayOutdateExports()) }

// standIn puts an unbuilt filter at a key that has none, if the key is declared.
// It ignores the memory limit, as a missing key would answer "absent".
func (tx *Tx) standIn(key Key, lostAdds bool) {
	d := tx.Declared(key)
	if d == nil {
		return
	}
	pool := &tx.ks.memory.pool
	limit := pool.Limit
	pool.Limit = math.MaxInt64
	f, err := tx.create(key, d.Settings)
	pool.Limit = limit
	if err != nil {
		panic("a declaration's settings were checked, yet make no filter: " + err.Error())
	}
	tx.invalidate(f, lostAdds)
}

// keepDeclared calls empty, which removes the filters of some databases, and stands in for the declared ones.
func (tx *Tx) keepDeclared(empty func()) {
	keys := tx.DeclaredKeys()
	tookAdds := make([]bool, len(keys))
	for i, key := range keys {
		tookAdds[i] = tx.At(key).tookAdds()
	}
	empty()
	for i, key := range keys {
		if tx.At(key) == nil {
			tx.standIn(key, tookAdds[i])
		}
	}
}
