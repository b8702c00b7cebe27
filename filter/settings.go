package filter

import (
	"time"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// Settings describe a filter to create. See [bloom.Config] and [cuckoo.Config].
type Settings struct {
	Kind          Kind
	Capacity      uint64
	ErrorRate     float64
	Expansion     int
	BucketSize    int // cuckoo only
	MaxIterations int // cuckoo only
	Salt          uint64
	// Fold makes the filter ignore letter case, accents and trailing spaces.
	Fold bool
	// Window, if not 0, is how long a Bloom filter keeps an item after its last add.
	Window time.Duration

	// shortFingerprints marks a cuckoo filter's settings that the first release
	// logged without an error rate. They must replay with its 16-bit fingerprints.
	shortFingerprints bool
}

func (s *Settings) code(c *codec.Codec) {
	s.Kind.code(c)
	codec.Int(c, &s.Capacity)
	rate := s.storedErrorRate()
	c.Float(&rate)
	codec.Int(c, &s.Expansion)
	codec.Int(c, &s.BucketSize)
	codec.Int(c, &s.MaxIterations)
	c.Word(&s.Salt)
	if c.Section("fold", s.Fold) && c.Decoding() {
		s.Fold = true
	}
	if c.Section("window", s.Window != 0) {
		codec.Int(c, &s.Window)
	}
	if c.Decoding() {
		s.setStoredErrorRate(rate)
	}
}

// storedErrorRate spells out a cuckoo filter's default as the rate that gives
// 32-bit fingerprints. Every release makes the same filter of that rate, so it
// needs no new level, and a group can use it while it is being upgraded.
func (s *Settings) storedErrorRate() float64 {
	if s.Kind == Cuckoo && s.ErrorRate == 0 && !s.shortFingerprints {
		return cuckoo.MinErrorRate(s.BucketSize)
	}
	return s.ErrorRate
}

func (s *Settings) setStoredErrorRate(rate float64) {
	s.ErrorRate, s.shortFingerprints = rate, s.Kind == Cuckoo && rate == 0
	if s.Kind == Cuckoo && rate == cuckoo.MinErrorRate(s.BucketSize) {
		s.ErrorRate = 0
	}
}

// Settings are those that the filter was created with. A cuckoo filter that was
// given no error rate has none here, so its successor gets the default fingerprints.
func (f *Filter) Settings() Settings {
	settings := kinds[f.kind].settings(f)
	settings.Fold = f.folds()
	return settings
}

// level is the lowest at which an entry may carry the settings. A section added to them raises it here.
func (s *Settings) level() Level {
	if s.Window != 0 {
		return SecondLevel
	}
	return max(kinds[s.Kind].level, Folding{on: s.Fold}.level())
}

func (s Settings) bloom() bloom.Config {
	return bloom.Config{Capacity: s.Capacity, ErrorRate: s.ErrorRate, Expansion: s.Expansion, Salt: s.Salt}
}

func (s Settings) cuckoo() cuckoo.Config {
	return cuckoo.Config{
		Capacity: s.Capacity, ErrorRate: s.ErrorRate, Expansion: s.Expansion,
		BucketSize: s.BucketSize, MaxIterations: s.MaxIterations, Salt: s.Salt,
	}
}

// Size is the bytes that a new filter takes, or why there can be no such filter. With a window, it takes them at a steady rate.
func (s Settings) Size() (uint64, error) { return kinds[s.Kind].size(s) }

func (s Settings) create(pool *slab.Pool) (*Filter, error) {
	body, err := kinds[s.Kind].create(pool, s)
	if err != nil {
		return nil, err
	}
	f := &Filter{body: body, kind: s.Kind}
	f.setFolding(Folding{on: s.Fold})
	return f, nil
}
