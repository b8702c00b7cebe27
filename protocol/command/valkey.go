package command

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/filter"
)

const (
	// defaultTightening is Valkey's ratio of each layer's error rate to the last one's. To name it asks for nothing special.
	defaultTightening = 0.5
	seedSize          = 32
)

// valkeyOptions are the options of BF.INSERT that come from valkey-bloom, whose words their errors have. Zero means not given.
type valkeyOptions struct {
	tightening float64
	scaleTo    uint64
}

// parse takes one of the options, or returns errUnknownArgument.
func (o *valkeyOptions) parse(rest *Words, settings *filter.Settings) error {
	switch value := []byte(nil); {
	case rest.Valued("seed", &value):
		if len(value) != seedSize {
			return Error("ERR invalid seed")
		}
		digest := sha256.Sum256(value)
		settings.Salt = binary.LittleEndian.Uint64(digest[:])
		return nil
	case rest.Valued("tightening", &value):
		return o.parseTightening(value)
	case rest.Valued("validatescaleto", &value):
		return ParseIn(&o.scaleTo, value, bloomCapacities, "ERR bad capacity", "ERR (capacity should be larger than 0)")
	}
	return errUnknownArgument
}

func (o *valkeyOptions) parseTightening(arg []byte) error {
	ratio, err := strconv.ParseFloat(string(arg), 64)
	if err != nil {
		return Error("ERR bad tightening ratio")
	}
	if !(ratio > 0 && ratio < 1) {
		return Error("ERR (0 < tightening ratio range < 1)")
	}
	o.tightening = ratio
	return nil
}

// check refuses options that a filter of these settings could not honour in memoryLimit bytes.
func (o *valkeyOptions) check(settings filter.Settings, memoryLimit int64) error {
	scales := settings.Expansion != 0
	switch {
	case scales && o.tightening != 0 && o.tightening != defaultTightening:
		return Error("ERR TIGHTENING can only be 0.5: weir sets its layers' error rates itself, to keep the whole filter within ERROR")
	case o.scaleTo == 0:
		return nil
	case settings.Window != 0:
		return Error("ERR cannot use WINDOW and VALIDATESCALETO options together")
	case !scales:
		return Error("ERR cannot use NONSCALING and VALIDATESCALETO options together")
	}
	config := bloom.Config{Capacity: settings.Capacity, ErrorRate: settings.ErrorRate, Expansion: settings.Expansion}
	most, err := config.MaxCapacity(memoryLimit)
	if err == nil && most < o.scaleTo {
		return Error("ERR provided VALIDATESCALETO causes bloom object to exceed memory limit")
	}
	return err
}

// valkeyInfo answers for the fields of BF.INFO that only Valkey has. Its clients expect a bare value, not RedisBloom's array of one.
func valkeyInfo(s *Session, f *filter.Filter, field []byte) error {
	scales := f.Settings().Expansion != 0 && f.Window() == 0
	switch {
	case scales && Is(field, "tightening"):
		s.Out.Float(defaultTightening)
	case scales && Is(field, "maxscaledcapacity"):
		s.Out.Value(f.Bloom().MaxCapacity(s.env.Keyspace.MaxMemory()))
	default:
		return Error("Invalid information value")
	}
	return nil
}
