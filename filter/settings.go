package filter

import (
	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// Kind is a type of filter.
type Kind uint8

// The kinds. Their numbers are stored.
const (
	Bloom Kind = iota
	Cuckoo
)

func (k Kind) String() string { return [...]string{"bloom", "cuckoo"}[k] }

func (k *Kind) code(c *codec.Codec) {
	codec.Int(c, k)
	if *k > Cuckoo {
		c.FailUnknown("kind of filter", uint64(*k))
	}
}

// Settings describe a filter to create. See [bloom.Config] and [cuckoo.Config].
type Settings struct {
	Kind          Kind
	Capacity      uint64
	ErrorRate     float64
	Expansion     int
	BucketSize    int // cuckoo only
	MaxIterations int // cuckoo only
	Salt          uint64
}

func (s *Settings) code(c *codec.Codec) {
	s.Kind.code(c)
	codec.Int(c, &s.Capacity)
	c.Float(&s.ErrorRate)
	codec.Int(c, &s.Expansion)
	codec.Int(c, &s.BucketSize)
	codec.Int(c, &s.MaxIterations)
	c.Word(&s.Salt)
}

// Settings are those that the filter was created with.
func (f *Filter) Settings() Settings {
	if f.kind == Bloom {
		c := f.Bloom().Config()
		return Settings{Kind: Bloom, Capacity: c.Capacity, ErrorRate: c.ErrorRate, Expansion: c.Expansion, Salt: c.Salt}
	}
	c := f.Cuckoo().Config()
	return Settings{
		Kind: Cuckoo, Capacity: c.Capacity, ErrorRate: c.ErrorRate, Expansion: c.Expansion,
		BucketSize: c.BucketSize, MaxIterations: c.MaxIterations, Salt: c.Salt,
	}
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

// Size is the bytes that a new filter takes, or why there can be no such filter.
func (s Settings) Size() (uint64, error) {
	if s.Kind == Bloom {
		return s.bloom().Size()
	}
	return s.cuckoo().Size()
}

func (s Settings) create(pool *slab.Pool) (*Filter, error) {
	f := &Filter{kind: s.Kind}
	var err error
	if s.Kind == Bloom {
		f.body, err = bloom.NewIn(pool, s.bloom())
	} else {
		f.body, err = cuckoo.NewIn(pool, s.cuckoo())
	}
	return f, err
}

func (k Kind) restore(pool *slab.Pool, state []byte) (body, error) {
	if k == Bloom {
		return bloom.Restore(pool, state)
	}
	return cuckoo.Restore(pool, state)
}

func (k Kind) fromRedisBloom(pool *slab.Pool, header []byte) (body, error) {
	if k == Bloom {
		return bloom.FromRedisBloom(pool, header)
	}
	return cuckoo.FromRedisBloom(pool, header)
}
