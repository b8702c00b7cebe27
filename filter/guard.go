package filter

import (
	"cmp"
	"time"

	"github.com/weir/weir/internal/codec"
)

// GuardConfig is how a key guards its database. It belongs to the name, not
// the filter, so it holds while the filter is missing. Only a flush removes it.
type GuardConfig struct {
	MissingTTL time.Duration
	Lease      time.Duration
	MaxLoads   int
	// Audit is how many of the filter's rejections there are to each that is tried on the database, or 0 for none.
	Audit int
}

// DefaultGuardConfig holds until a key is configured. ConfigureGuard starts
// from it, so it is part of the stored format: see rules.go.
var DefaultGuardConfig = GuardConfig{MissingTTL: time.Minute, Lease: 5 * time.Second, MaxLoads: 64, Audit: 1000}

// code leaves out an Audit that has the implied value, and so writes what the first release did.
func (g *GuardConfig) code(c *codec.Codec, impliedAudit int) {
	codec.Int(c, &g.MissingTTL)
	codec.Int(c, &g.Lease)
	codec.Int(c, &g.MaxLoads)
	if c.Section("audit", g.Audit != impliedAudit) {
		codec.Int(c, &g.Audit)
	} else if c.Decoding() {
		g.Audit = impliedAudit
	}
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

func (m *ConfigureGuard) level() Level {
	if m.Config.Audit == Unchanged {
		return ReleasedLevel
	}
	return SecondLevel
}

func (m *ConfigureGuard) code(c *codec.Codec) {
	m.Key.code(c)
	m.Config.code(c, Unchanged)
}

func (m *ConfigureGuard) apply(tx *Tx) Result {
	config := tx.GuardConfig(m.Key)
	if _, known := tx.ks.header.guards[m.Key]; !known {
		if err := tx.ks.memory.charge(guardCharge(m.Key)); err != nil {
			return Result{Err: err}
		}
	}
	change(&config.MissingTTL, m.Config.MissingTTL)
	change(&config.Lease, m.Config.Lease)
	change(&config.MaxLoads, m.Config.MaxLoads)
	change(&config.Audit, m.Config.Audit)
	tx.ks.header.setGuard(m.Key, config)
	return Result{}
}

func change[T ~int | ~int64](field *T, value T) {
	if value != Unchanged {
		*field = value
	}
}
