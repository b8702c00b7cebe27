package filter

import "github.com/weir/weir/internal/codec"

// Trusted reports whether f, which may be nil, is known to hold every id that exists.
func (f *Filter) Trusted() bool { return f != nil && f.trusted }

// Trust declares a filter complete.
type Trust struct{ Key Key }

func (*Trust) op() op { return opTrust }

func (m *Trust) code(c *codec.Codec) { m.Key.code(c) }

func (m *Trust) apply(tx *Tx) Result {
	switch f := tx.At(m.Key); {
	case f == nil:
		return Result{Err: ErrNotFound}
	case f.state == Loading:
		return Result{Err: ErrLoading}
	case f.state == Unbuilt:
		return Result{Err: ErrUnbuilt}
	case f.Window() != 0:
		return Result{Err: errTrustWindow}
	default:
		f.trusted = true
		tx.ks.changes.add(f)
		return Result{}
	}
}

// Distrust says that a filter may lack items, as it does after an add that was refused before it reached the log.
type Distrust struct{ Key Key }

func (*Distrust) op() op { return opDistrust }

func (m *Distrust) code(c *codec.Codec) { m.Key.code(c) }

func (m *Distrust) apply(tx *Tx) Result {
	tx.distrust(tx.At(m.Key))
	return Result{}
}

// DistrustAll records that acknowledged adds may have been lost.
// Declared filters with live sources become unbuilt.
type DistrustAll struct {
	// OutdatesExports keeps an export from restoring that trust, as it may lack those adds too.
	OutdatesExports bool
}

func (*DistrustAll) op() op { return opDistrustAll }

func (m *DistrustAll) level() Level {
	if m.OutdatesExports {
		return SecondLevel
	}
	return ReleasedLevel
}

func (m *DistrustAll) code(c *codec.Codec) {
	if c.Section("outdates-exports", m.OutdatesExports) && c.Decoding() {
		m.OutdatesExports = true
	}
}

func (m *DistrustAll) apply(tx *Tx) Result {
	for db := range uint8(Databases) {
		for _, f := range tx.ks.catalog.filters(db) {
			tx.distrust(f)
			if m.OutdatesExports {
				tx.outdateExports(f)
			}
		}
	}
	tx.invalidateLive()
	tx.abandonArrivals()
	return Result{}
}

func (tx *Tx) outdateExports(f *Filter) {
	if f.MayOutdateExports() {
		return
	}
	f.addedTo = true
	if f.state == Unbuilt {
		f.rebuild().lostAdds = true
	}
	tx.ks.changes.add(f)
}

// hasTrustToLose is true of a trusted filter, and of one whose rebuild would be.
func (f *Filter) hasTrustToLose() bool {
	r := f.rebuild()
	return f.Trusted() || r != nil && !r.addRefused
}

func (tx *Tx) distrust(f *Filter) {
	if !f.hasTrustToLose() {
		return
	}
	f.trusted = false
	if r := f.rebuild(); r != nil {
		r.addRefused = true
	}
	tx.ks.changes.add(f)
}

// noteRefusedAdds ends the trust in each filter that a refused entry would have
// added to, as the rows may exist all the same. A group that cannot be reached
// ends no trust: that is like a server that is down, and the client must retry.
func (ks *Keyspace) noteRefusedAdds(refused *Entry, cause error) {
	var entry Entry
	ks.Read(func(v View) {
		for add := range refused.Adds() {
			ks.listener.Offered(add.Key, add.Items, v.Index())
			if !Unreachable(cause) && v.At(add.Key).hasTrustToLose() {
				entry.Mutations = append(entry.Mutations, &Distrust{add.Key})
			}
		}
	})
	if len(entry.Mutations) == 0 {
		return
	}
	if err := ks.Commit(&entry, nil); err != nil && !ks.committer.inGroup() {
		// Trust decides nothing else in Apply, so it can go without the log, until a snapshot stores that.
		ks.lock.Lock()
		defer ks.lock.Unlock()
		for _, m := range entry.Mutations {
			m.apply(&Tx{View: View{ks: ks}})
		}
		ks.mirrors.refresh(ks.view())
	}
}
