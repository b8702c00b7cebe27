package filter

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/codec"
)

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
	default:
		f.trusted = true
		tx.ks.unsaved.add(f)
		return Result{}
	}
}

// Distrust records that an add to a filter was refused before it reached the log.
type Distrust struct{ Key Key }

func (*Distrust) op() op { return opDistrust }

func (m *Distrust) code(c *codec.Codec) { m.Key.code(c) }

func (m *Distrust) apply(tx *Tx) Result {
	tx.distrust(tx.At(m.Key))
	return Result{}
}

// DistrustAll records that acknowledged adds may have been lost.
type DistrustAll struct{}

func (*DistrustAll) op() op { return opDistrustAll }

func (*DistrustAll) code(*codec.Codec) {}

func (*DistrustAll) apply(tx *Tx) Result {
	for db := range tx.ks.databases {
		for _, f := range tx.ks.databases[db].slots {
			tx.distrust(f)
		}
	}
	return Result{}
}

// hasTrustToLose is true of a trusted filter, and of one whose rebuild would be.
func (f *Filter) hasTrustToLose() bool {
	if f == nil {
		return false
	}
	j := f.readRare().journal
	return f.trusted || j != nil && !j.refused
}

func (tx *Tx) distrust(f *Filter) {
	if !f.hasTrustToLose() {
		return
	}
	if f.trusted = false; f.readRare().journal != nil {
		f.rare.journal.refused = true
	}
	tx.ks.unsaved.add(f)
}

// noteRefusedAdds follows an entry that the log refused. A group that cannot
// be reached ends no trust, as a server that cannot be reached ends none.
func (ks *Keyspace) noteRefusedAdds(refused *Entry, cause error) {
	var entry Entry
	ks.Read(func(v View) {
		for _, m := range refused.Mutations {
			if add, ok := m.(*Add); ok {
				ks.listener.Offered(add.Key, add.Items)
				if !Unreachable(cause) && v.At(add.Key).hasTrustToLose() {
					entry.Mutations = append(entry.Mutations, &Distrust{add.Key})
				}
			}
		}
	})
	if len(entry.Mutations) > 0 && ks.Commit(&entry, nil) != nil && ks.member == 0 {
		// Trust decides nothing else in Apply, so it can go without the log, until a snapshot stores that.
		ks.lock()
		defer ks.unlock()
		for _, m := range entry.Mutations {
			m.apply(&Tx{View: View{ks: ks}})
		}
	}
}

// GuardConfig is how a key guards its database. It belongs to the name, not
// the filter, so it holds while the filter is missing. Only a flush removes it.
type GuardConfig struct {
	MissingTTL time.Duration
	Lease      time.Duration
	MaxLoads   int
}

// DefaultGuardConfig holds until a key is configured.
var DefaultGuardConfig = GuardConfig{MissingTTL: time.Minute, Lease: 5 * time.Second, MaxLoads: 64}

func (g *GuardConfig) code(c *codec.Codec) {
	codec.Int(c, &g.MissingTTL)
	codec.Int(c, &g.Lease)
	codec.Int(c, &g.MaxLoads)
}

// GuardConfig returns a key's configuration.
func (v View) GuardConfig(key Key) GuardConfig {
	return cmp.Or(v.ks.header.guards[key], DefaultGuardConfig)
}

// Unchanged stands in a ConfigureGuard for a field to leave as it is.
const Unchanged = -1

// ConfigureGuard changes a key's GuardConfig. Lease and MaxLoads must not be 0.
type ConfigureGuard struct {
	Key    Key
	Config GuardConfig
}

func (*ConfigureGuard) op() op { return opConfigureGuard }

func (m *ConfigureGuard) code(c *codec.Codec) {
	m.Key.code(c)
	m.Config.code(c)
}

func (m *ConfigureGuard) apply(tx *Tx) Result {
	config := tx.GuardConfig(m.Key)
	if _, known := tx.ks.header.guards[m.Key]; !known {
		if tx.ks.pool.Used()+guardConfigSize(m.Key) > tx.ks.pool.Limit {
			return Result{Err: ErrNoMemory}
		}
		tx.ks.overhead += guardConfigSize(m.Key)
	}
	change(&config.MissingTTL, m.Config.MissingTTL)
	change(&config.Lease, m.Config.Lease)
	change(&config.MaxLoads, m.Config.MaxLoads)
	tx.ks.header.setGuard(m.Key, config)
	return Result{}
}

func change[T ~int | ~int64](field *T, value T) {
	if value != Unchanged {
		*field = value
	}
}

func (h *header) setGuard(key Key, config GuardConfig) {
	if h.guards == nil {
		h.guards = map[Key]GuardConfig{}
	}
	h.guards[key] = config
}

func guardConfigSize(key Key) int64 { return 100 + int64(len(key.Name)) }
