package command

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

func bloomCommands() []*Command {
	return []*Command{{
		Usage:   "BF.RESERVE key error-rate capacity [EXPANSION expansion] [NONSCALING] [FOLD] [WINDOW seconds]",
		Summary: "Creates a Bloom filter. Each new layer holds `expansion` times as much as the last. With `FOLD` it ignores letter case, accents and trailing spaces. With `WINDOW` it [forgets](window.md) each item that long after its last add.",
		Write:   planBloomReserve, Reply: replyOK,
	}, {
		Usage:   "BF.ADD key item",
		Summary: "Adds an item, creating the filter if need be. Answers 0 if the item looked present already. A window renews it either way.",
		Flags:   PerItem, Write: planAdd(filter.Bloom, false), Reply: replyEach,
	}, {
		Usage:   "BF.MADD key item...",
		Summary: "Adds items. The reply ends with an error at the first one refused.",
		Write:   planAdd(filter.Bloom, false), Reply: replyBloomAdds,
	}, {
		Usage:   "BF.INSERT key [CAPACITY capacity] [ERROR error-rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] [FOLD] [WINDOW seconds] [SEED seed] [TIGHTENING ratio] [VALIDATESCALETO capacity] [ITEMS item...]",
		Summary: "Adds items, creating the filter with the given options if need be. `VALIDATESCALETO`, `SEED` and `TIGHTENING` are [Valkey's](differences.md#valkeys-options).",
		Write:   planBloomInsert, Reply: replyBloomAdds,
	}, {
		Usage:   "BF.EXISTS key item",
		Summary: "Answers 0 if the item was never added, and 1 if it may have been.",
		Flags:   PerItem | LooksUp, Read: lookUp(false),
	}, {
		Usage:   "BF.MEXISTS key item...",
		Summary: "Looks up several items.",
		Flags:   LooksUp, Read: lookUp(true),
	}, {
		Usage:   "BF.BULKADD key count separator items",
		Summary: "Adds items that are [joined in one argument](bulk.md), and answers with one string of 0 and 1.",
		Flags:   joinsItems, Write: planBulkAdd(filter.Bloom), Reply: replyBulkAdd,
	}, {
		Usage:   "BF.BULKEXISTS key count separator items",
		Summary: "Looks up items that are [joined in one argument](bulk.md), and answers with one string of 0 and 1.",
		Flags:   LooksUp | joinsItems, Read: lookUpInBulk,
	}, {
		Usage:   "BF.CARD key",
		Summary: "Counts the adds that answered 1, less the items that a window has forgotten.",
		Read:    bloomCard,
	}, {
		Usage:   "BF.INFO key [CAPACITY|SIZE|FILTERS|ITEMS|EXPANSION|ERROR|FOLD|WINDOW|TIGHTENING|MAXSCALEDCAPACITY]",
		Summary: "Describes a Bloom filter, or gives one field. Those after `EXPANSION` are given only when asked for.",
		Read:    describe(filter.Bloom, bloomInfo),
	}, {
		Usage:   "BF.DEBUG key",
		Summary: "Describes each layer.",
		Read:    describe(filter.Bloom, bloomDebug),
	}}
}

func planBloomReserve(s *Session, args [][]byte) (filter.Mutation, error) {
	const mostInRedisBloom = 7
	if len(args) > mostInRedisBloom && !hasOption(args[4:], "fold") && !hasOption(args[4:], "window") {
		return nil, errWrongArity
	}
	m := &filter.Create{Key: s.Key(args[1]), Settings: s.env.NewSettings(filter.Bloom)}
	err := parseErrorRate(&m.Settings.ErrorRate, args[2], errBadRate, errRateRange)
	if err == nil {
		err = ParseIn(&m.Settings.Capacity, args[3], bloomCapacities, "ERR bad capacity", "ERR capacity must be in the range %s")
	}
	var nonScaling bool
	var expansion, window []byte
	for rest := Words(args[4:]); err == nil && len(rest) > 0; {
		switch {
		case rest.Flag("nonscaling"):
			nonScaling = true
		case rest.Flag("fold"):
			m.Settings.Fold = true
		case rest.Valued("expansion", &expansion):
			err = ParseIn(&m.Settings.Expansion, expansion, expansions, "ERR bad expansion", "ERR expansion must be in the range %s")
		case rest.Valued("window", &window):
			err = parseWindow(&m.Settings.Window, window)
		case rest.Flag("window"):
			err = Error("ERR no window")
		case rest.Flag("expansion"):
			err = Error("ERR no expansion")
		default:
			err = errUnknownArgument
		}
	}
	if err == nil && nonScaling {
		if expansion != nil && m.Settings.Expansion != 0 {
			err = Error("Nonscaling filters cannot expand")
		}
		m.Settings.Expansion = 0
	}
	return m, err
}

func planBloomInsert(s *Session, args [][]byte) (filter.Mutation, error) {
	add, nonScaling := s.newAdd(filter.Bloom, args[1], nil), false
	var valkey valkeyOptions
	err := parseInsert(add, args[2:], func(rest *Words) error {
		switch value := []byte(nil); {
		case rest.Flag("nonscaling"):
			nonScaling = true
			return nil
		case rest.Valued("error", &value):
			return parseErrorRate(&add.Settings.ErrorRate, value, "Bad error rate", "Bad error rate")
		case rest.Valued("capacity", &value):
			return ParseIn(&add.Settings.Capacity, value, bloomCapacities, "Bad capacity", "Bad capacity")
		case rest.Valued("expansion", &value):
			return ParseIn(&add.Settings.Expansion, value, expansions, "Bad expansion", "Bad expansion")
		case rest.Valued("window", &value):
			return parseWindow(&add.Settings.Window, value)
		}
		return valkey.parse(rest, &add.Settings)
	})
	if nonScaling {
		add.Settings.Expansion = 0
	}
	if err == nil {
		err = valkey.check(add.Settings, s.env.Keyspace.MaxMemory())
	}
	return add, err
}

func parseWindow(field *time.Duration, arg []byte) error {
	var seconds int64
	err := ParseIn(&seconds, arg, Interval{1, int64(bloom.MaxWindow / time.Second)},
		"ERR bad window: give a whole number of seconds", "ERR window must be in the range %s seconds")
	*field = time.Duration(seconds) * time.Second
	return err
}

// A Bloom filter that refuses one item takes no new one after it, so the reply can stop there.
func replyBloomAdds(s *Session, result filter.Result) error {
	if result.Err != nil {
		return result.Err
	}
	if first := slices.IndexFunc(result.Refused, func(err error) bool { return err != nil }); first >= 0 {
		result.Changed, result.Refused = result.Changed[:first+1], result.Refused[:first+1]
	}
	s.Out.Array(len(result.Changed))
	return replyEach(s, result)
}

func bloomCard(s *Session, v filter.View, args [][]byte) error {
	switch f := v.Get(s.DB, args[1]); {
	case f == nil:
		s.Out.Int(0)
	case f.Is(filter.Bloom):
		s.Out.Value(f.Count())
	default:
		return filter.ErrWrongKind
	}
	return nil
}

func bloomInfo(s *Session, f *filter.Filter, args [][]byte) error {
	settings := f.Settings()
	var expansion any
	if settings.Expansion != 0 {
		expansion = settings.Expansion
	}
	var window any
	if settings.Window != 0 {
		window = int64(settings.Window / time.Second)
	}
	selectors := []string{"capacity", "size", "filters", "items", "expansion", "error", "fold", "window"}
	fields := []resp.Field{
		{Name: "Capacity", Value: f.Capacity()},
		{Name: "Size", Value: f.Memory()},
		{Name: "Number of filters", Value: len(f.Bloom().Layers())},
		{Name: "Number of items inserted", Value: f.Count()},
		{Name: "Expansion rate", Value: expansion},
		{Name: "Error rate", Value: settings.ErrorRate},
		{Name: "Fold", Value: settings.Fold},
		{Name: "Window", Value: window},
	}
	if len(args) == 2 {
		s.writeInfo(fields[:slices.Index(selectors, "error")]...) // some clients reject a field that they do not know
		return nil
	}
	switch i := slices.IndexFunc(selectors, func(selector string) bool { return Is(args[2], selector) }); {
	case i < 0:
		return valkeyInfo(s, f, args[2])
	case s.Out.RESP3:
		s.writeInfo(fields[i])
	default:
		s.Out.Array(1)
		s.Out.Value(fields[i].Value)
	}
	return nil
}

func bloomDebug(s *Session, f *filter.Filter, _ [][]byte) error {
	lines := []string{fmt.Sprintf("size:%d", f.Count())}
	for _, layer := range f.Bloom().Layers() {
		lines = append(lines, fmt.Sprintf("bytes:%d bits:%d hashes:%d hashwidth:64 capacity:%d size:%d ratio:%.6g",
			layer.Bytes, layer.Bits, layer.Probes, layer.Capacity, layer.Items, layer.ErrorRate))
	}
	s.Out.Strings(lines...)
	return nil
}
