package sharing

import (
	"errors"
	"fmt"

	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/codec"
)

// version covers the Description, the Header and the rules for using them.
const version = 1

// MaxFiles is the most descriptors that Linux passes in one message.
const MaxFiles = 253

// The forms of a key. A client asks over the socket about a form that it does not know.
const (
	// Missing keys hold nothing, and Unbuilt ones may hold anything. Neither has slabs.
	Missing = "missing"
	Unbuilt = "unbuilt"
	Bloom   = "bloom"
	Cuckoo  = "cuckoo"
	// Opaque keys can be read only by the server.
	Opaque = "opaque"
)

// Description tells a client how to read a key, for as long as its header keeps the Generation.
type Description struct {
	// Asked is the server's clock when the request arrived.
	Asked      clock.Time
	Header     int
	Generation uint64
	Form       string
	// Folds means that the filter holds the keys of package fold, and HasUnfolded that it holds plain items too.
	Folds, HasUnfolded bool
	// State is the filter's AppendState.
	State []byte
	// Offsets has the place of each slab in its file. Those files follow the headers' one.
	Offsets []int
}

func (d *Description) fields(c *codec.Codec) {
	v := version
	codec.Int(c, &v)
	if v != version {
		c.Fail(fmt.Errorf("version %d of shared memory, where this build reads %d", v, version))
	}
	codec.Int(c, &d.Asked)
	codec.Int(c, &d.Header)
	codec.Int(c, &d.Generation)
	c.String(&d.Form)
	c.Bool(&d.Folds)
	c.Bool(&d.HasUnfolded)
	c.Bytes(&d.State)
	codec.List(c, &d.Offsets, func(offset *int) { codec.Int(c, offset) })
}

// Encode returns the bytes that Decode reads.
func (d *Description) Encode() []byte { return codec.Append(nil, d.fields) }

// Decode reads a description, which refers to data.
func Decode(data []byte) (d Description, err error) {
	if err := codec.Decode(data, d.fields); err != nil {
		return d, err
	}
	valid := d.Header >= 0 && d.Header < MaxKeys && d.Generation != 0
	for _, offset := range d.Offsets {
		valid = valid && offset >= 0 && offset < HugePageSize
	}
	if !valid {
		return d, errors.New("a description of shared memory is out of range")
	}
	return d, nil
}
