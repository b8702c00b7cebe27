package protocol

import (
	"fmt"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

func bloomCommands() []*command {
	return []*command{{
		usage:   "BF.RESERVE key error-rate capacity [EXPANSION expansion] [NONSCALING]",
		summary: "Creates a Bloom filter. Each new layer holds `expansion` times as much as the last.",
		write:   planBloomReserve, reply: replyOK,
	}, {
		usage:   "BF.ADD key item",
		summary: "Adds an item, creating the filter if need be. Answers 0 if the item looked present already.",
		flags:   perItem, write: planAdd(filter.Bloom, false), reply: replyEach,
	}, {
		usage:   "BF.MADD key item...",
		summary: "Adds items. The reply ends with an error at the first one refused.",
		write:   planAdd(filter.Bloom, false), reply: replyBloomAdds,
	}, {
		usage:   "BF.INSERT key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item...",
		summary: "Adds items, creating the filter with the given options if need be.",
		write:   planBloomInsert, reply: replyBloomAdds,
	}, {
		usage:   "BF.EXISTS key item",
		summary: "Answers 0 if the item was never added, and 1 if it may have been.",
		flags:   perItem, read: lookUp(filter.Bloom, false), hedge: lookUpHedge(filter.Bloom, false),
	}, {
		usage:   "BF.MEXISTS key item...",
		summary: "Looks up several items.",
		read:    lookUp(filter.Bloom, true), hedge: lookUpHedge(filter.Bloom, true),
	}, {
		usage:   "BF.CARD key",
		summary: "Counts the adds that answered 1.",
		read:    bloomCard,
	}, {
		usage:   "BF.INFO key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION|ERROR]",
		summary: "Describes a Bloom filter, or gives one field. The error rate is given only when asked for.",
		read:    describe(filter.Bloom, bloomInfo),
	}, {
		usage:   "BF.DEBUG key",
		summary: "Describes each layer.",
		read:    describe(filter.Bloom, bloomDebug),
	}}
}

func planBloomReserve(c *client, args [][]byte) (filter.Mutation, error) {
	m := &filter.Create{Key: c.key(args[1]), Settings: c.server.NewSettings(filter.Bloom)}
	err := parseErrorRate(&m.Settings.ErrorRate, args[2], errBadRate, errRateRange)
	if err == nil {
		err = parseIn(&m.Settings.Capacity, args[3], bloomCapacities, "ERR bad capacity", "ERR capacity must be in the range %s")
	}
	var nonScaling bool
	var expansion []byte
	for rest := options(args[4:]); err == nil && len(rest) > 0; {
		switch {
		case rest.flag("nonscaling"):
			nonScaling = true
		case rest.valued("expansion", &expansion):
			err = parseIn(&m.Settings.Expansion, expansion, expansions, "ERR bad expansion", "ERR expansion must be in the range %s")
		case rest.flag("expansion"):
			err = replyError("ERR no expansion")
		default:
			err = errUnknownArgument
		}
	}
	if err == nil && nonScaling {
		if expansion != nil && m.Settings.Expansion != 0 {
			err = replyError("Nonscaling filters cannot expand")
		}
		m.Settings.Expansion = 0
	}
	return m, err
}

func planBloomInsert(c *client, args [][]byte) (filter.Mutation, error) {
	add, nonScaling := c.newAdd(filter.Bloom, args[1], nil), false
	err := parseInsert(add, args[2:], func(rest *options) error {
		switch value := []byte(nil); {
		case rest.flag("nonscaling"):
			nonScaling = true
			return nil
		case rest.valued("error", &value):
			return parseErrorRate(&add.Settings.ErrorRate, value, "Bad error rate", "Bad error rate")
		case rest.valued("capacity", &value):
			return parseIn(&add.Settings.Capacity, value, bloomCapacities, "Bad capacity", "Bad capacity")
		case rest.valued("expansion", &value):
			return parseIn(&add.Settings.Expansion, value, expansions, "Bad expansion", "Bad expansion")
		}
		return errUnknownArgument
	})
	if nonScaling {
		add.Settings.Expansion = 0
	}
	return add, err
}

// A Bloom filter that refuses one item changes for none after it, so the reply can stop there.
func replyBloomAdds(c *client, result filter.Result) error {
	if result.Err != nil {
		return result.Err
	}
	if first := slices.IndexFunc(result.Refused, func(err error) bool { return err != nil }); first >= 0 {
		result.Changed, result.Refused = result.Changed[:first+1], result.Refused[:first+1]
	}
	c.out.Array(len(result.Changed))
	return replyEach(c, result)
}

func bloomCard(c *client, v filter.View, args [][]byte) error {
	switch f := v.Get(c.db, args[1]); {
	case f == nil:
		c.out.Int(0)
	case f.Is(filter.Bloom):
		c.out.Value(f.Count())
	default:
		return filter.ErrWrongKind
	}
	return nil
}

func bloomInfo(c *client, f *filter.Filter, args [][]byte) error {
	settings := f.Settings()
	var expansion any
	if settings.Expansion != 0 {
		expansion = settings.Expansion
	}
	selectors := []string{"capacity", "size", "filters", "items", "expansion", "error"}
	fields := []resp.Field{
		{Name: "Capacity", Value: f.Capacity()},
		{Name: "Size", Value: f.Memory()},
		{Name: "Number of filters", Value: len(f.Bloom().Layers())},
		{Name: "Number of items inserted", Value: f.Count()},
		{Name: "Expansion rate", Value: expansion},
		{Name: "Error rate", Value: settings.ErrorRate},
	}
	if len(args) == 2 {
		c.writeInfo(fields[:len(fields)-1]...) // some clients reject a field that they do not know
		return nil
	}
	switch i := slices.IndexFunc(selectors, func(selector string) bool { return is(args[2], selector) }); {
	case i < 0:
		return replyError("Invalid information value")
	case c.out.RESP3:
		c.writeInfo(fields[i])
	default:
		c.out.Array(1)
		c.out.Value(fields[i].Value)
	}
	return nil
}

func bloomDebug(c *client, f *filter.Filter, _ [][]byte) error {
	lines := []string{fmt.Sprintf("size:%d", f.Count())}
	for _, layer := range f.Bloom().Layers() {
		lines = append(lines, fmt.Sprintf("bytes:%d bits:%d hashes:%d hashwidth:64 capacity:%d size:%d ratio:%.6g",
			layer.Bytes, layer.Bits, layer.Probes, layer.Capacity, layer.Items, layer.ErrorRate))
	}
	c.out.Strings(lines...)
	return nil
}
