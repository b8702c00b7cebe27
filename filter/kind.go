package filter

import (
	"slices"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/murmur"
	"github.com/weir/weir/internal/slab"
)

// Kind is a type of filter.
type Kind uint8

// The kinds. Their numbers are stored.
const (
	Bloom Kind = iota
	Cuckoo
)

// kindSpec is what the keyspace needs to know of a kind, beside the methods of its body.
type kindSpec struct {
	name string
	// level is the lowest at which an entry may name the kind.
	level Level
	// charge is what a filter costs beside its name and its slabs. See rules.go.
	charge int64

	// size is the bytes that create would allocate, and settings returns what it was given.
	size     func(Settings) (uint64, error)
	create   func(*slab.Pool, Settings) (body, error)
	settings func(*Filter) Settings
	// blank returns a body that is yet to be restored or imported.
	blank func() body
	// addHashes is the body's AddHashes, with the options of an Add and the rules of its entry.
	addHashes func(f *Filter, m *Add, rules Level, hashes []murmur.Hash, added []bool) (int, error)
}

var kinds = [...]kindSpec{
	Bloom: {
		name:   "bloom",
		level:  ReleasedLevel,
		charge: bloomCharge,
		size: func(s Settings) (uint64, error) {
			if s.Window != 0 {
				return s.bloom().WindowSize()
			}
			return s.bloom().Size()
		},
		create: func(pool *slab.Pool, s Settings) (body, error) {
			h := new(bloom.Hosted)
			if s.Window != 0 {
				return h, h.CreateWindow(pool, s.bloom(), s.Window)
			}
			return h, h.Create(pool, s.bloom())
		},
		settings: func(f *Filter) Settings {
			c := f.Bloom().Config()
			return Settings{Kind: Bloom, Capacity: c.Capacity, ErrorRate: c.ErrorRate, Expansion: c.Expansion, Salt: c.Salt, Window: f.Window()}
		},
		blank: func() body { return new(bloom.Hosted) },
		addHashes: func(f *Filter, _ *Add, rules Level, hashes []murmur.Hash, added []bool) (int, error) {
			if f.Window() != 0 {
				return f.Bloom().Renew(hashes, added)
			}
			if rules >= doublingLevel {
				return f.Bloom().AddHashesDoubling(hashes, added)
			}
			return f.body.AddHashes(hashes, added)
		},
	},
	Cuckoo: {
		name:   "cuckoo",
		level:  ReleasedLevel,
		charge: cuckooCharge,
		size:   func(s Settings) (uint64, error) { return s.cuckoo().Size() },
		create: func(pool *slab.Pool, s Settings) (body, error) {
			h := new(cuckoo.Hosted)
			if s.shortFingerprints {
				return h, h.CreateShort(pool, s.cuckoo())
			}
			return h, h.Create(pool, s.cuckoo())
		},
		settings: func(f *Filter) Settings {
			c := f.Cuckoo().Config()
			return Settings{
				Kind: Cuckoo, Capacity: c.Capacity, ErrorRate: c.ErrorRate, Expansion: c.Expansion,
				BucketSize: c.BucketSize, MaxIterations: c.MaxIterations, Salt: c.Salt,
			}
		},
		blank: func() body { return new(cuckoo.Hosted) },
		addHashes: func(f *Filter, m *Add, rules Level, hashes []murmur.Hash, added []bool) (int, error) {
			f.Cuckoo().LimitTables(m.MaxTables)
			f.Cuckoo().SetDoubling(rules >= doublingLevel)
			if m.IfAbsent {
				return f.Cuckoo().AddNewHashes(hashes, added)
			}
			return f.body.AddHashes(hashes, added)
		},
	},
}

// restore makes a body whose bytes are all zero from its AppendState.
func (spec *kindSpec) restore(pool *slab.Pool, state []byte) (body, error) {
	b := spec.blank()
	return b, b.Restore(pool, state)
}

// fromRedisBloom makes a body whose bytes are all zero from the header of a RedisBloom dump.
func (spec *kindSpec) fromRedisBloom(pool *slab.Pool, header []byte) (body, error) {
	b := spec.blank()
	return b, b.Import(pool, header)
}

func (k Kind) String() string { return kinds[k].name }

// KindNamed returns the kind whose String is name.
func KindNamed(name string) (Kind, bool) {
	i := slices.IndexFunc(kinds[:], func(spec kindSpec) bool { return spec.name == name })
	return Kind(max(i, 0)), i >= 0
}

func (k *Kind) code(c *codec.Codec) {
	codec.Int(c, k)
	if int(*k) >= len(kinds) {
		c.FailUnknown("kind of filter", uint64(*k))
	}
}
