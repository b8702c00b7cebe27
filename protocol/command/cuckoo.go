package command

import (
	"errors"
	"fmt"
	"math"

	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

func cuckooCommands() []*Command {
	return []*Command{{
		Usage:   "CF.RESERVE key capacity [ERROR error-rate] [BUCKETSIZE size] [MAXITERATIONS iterations] [EXPANSION expansion] [FOLD]",
		Summary: "Creates a cuckoo filter, with 32-bit fingerprints unless an error rate asks for less memory. With `EXPANSION 0` it never grows. `FOLD` is as in `BF.RESERVE`.",
		Write:   planCuckooReserve, Reply: replyOK,
	}, {
		Usage:   "CF.ADD key item",
		Summary: "Stores a copy of an item, creating the filter if need be.",
		Flags:   PerItem, Write: planAdd(filter.Cuckoo, false), Reply: replyEach,
	}, {
		Usage:   "CF.ADDNX key item",
		Summary: "Stores an item unless it looks present. After an answer of 0 there is no copy to delete.",
		Flags:   PerItem, Write: planAdd(filter.Cuckoo, true), Reply: replyEach,
	}, {
		Usage:   "CF.INSERT key [CAPACITY capacity] [NOCREATE] [FOLD] ITEMS item...",
		Summary: "Stores a copy of each item. Answers -1 (false in RESP3) for one that did not fit.",
		Write:   planCuckooInsert(false), Reply: replyCuckooInsert(false),
	}, {
		Usage:   "CF.INSERTNX key [CAPACITY capacity] [NOCREATE] [FOLD] ITEMS item...",
		Summary: "Stores each item that does not look present. Answers -1 for one that did not fit.",
		Write:   planCuckooInsert(true), Reply: replyCuckooInsert(true),
	}, {
		Usage:   "CF.EXISTS key item",
		Summary: "Answers 0 if the filter has no copy of the item, and 1 if it may have.",
		Flags:   PerItem | LooksUp, Read: lookUp(false),
	}, {
		Usage:   "CF.MEXISTS key item...",
		Summary: "Looks up several items.",
		Flags:   LooksUp, Read: lookUp(true),
	}, {
		Usage:   "CF.BULKADD key count separator items",
		Summary: "Stores a copy of each of the items that are [joined in one argument](bulk.md), and answers with a 1 for each, in one string.",
		Flags:   joinsItems, Write: planBulkAdd(filter.Cuckoo), Reply: replyBulkAdd,
	}, {
		Usage:   "CF.BULKEXISTS key count separator items",
		Summary: "Looks up items that are [joined in one argument](bulk.md), and answers with one string of 0 and 1.",
		Flags:   LooksUp | joinsItems, Read: lookUpInBulk,
	}, {
		Usage:   "CF.COUNT key item",
		Summary: "Counts an item's copies. The count may be too high, never too low.",
		Flags:   LooksUp | counts, Read: countCopies,
	}, {
		Usage:   "CF.DEL key item",
		Summary: "Removes one copy. Deleting an item that has none removes another item as often as a lookup is a false positive.",
		Flags:   PerItem,
		Write: func(s *Session, args [][]byte) (filter.Mutation, error) {
			return &filter.DeleteItems{Key: s.Key(args[1]), Items: args[2:]}, nil
		},
		Reply: rewording(replyEach, "Not found", filter.ErrNotFound, filter.ErrWrongKind),
	}, {
		Usage:   "CF.COMPACT key",
		Summary: "Moves items into older tables, and frees the tables that this empties.",
		Write: func(s *Session, args [][]byte) (filter.Mutation, error) {
			return &filter.Compact{Key: s.Key(args[1])}, nil
		},
		Reply: rewording(replyOK, "Cuckoo filter was not found", filter.ErrNotFound, filter.ErrWrongKind),
	}, {
		Usage:   "CF.INFO key",
		Summary: "Describes a cuckoo filter.",
		Read:    describe(filter.Cuckoo, cuckooInfo),
	}, {
		Usage:   "CF.DEBUG key",
		Summary: "Describes a cuckoo filter in one line.",
		Read:    describe(filter.Cuckoo, cuckooDebug),
	}}
}

func planCuckooReserve(s *Session, args [][]byte) (filter.Mutation, error) {
	if len(args)%2 == 0 && !hasOption(args[3:], "fold") { // every other option has a value
		return nil, errWrongArity
	}
	m := &filter.Create{Key: s.Key(args[1]), Settings: s.env.NewSettings(filter.Cuckoo)}
	parse := func(field *int, name Error, value []byte, within Interval) error {
		return ParseIn(field, value, within, "Couldn't parse "+name, name+": value must be in the range %s")
	}
	capacities := cuckooCapacities
	var err error
	for rest := Words(args[3:]); err == nil && len(rest) > 0; {
		switch value := []byte(nil); {
		case rest.Flag("fold"):
			m.Settings.Fold = true
		case rest.Valued("error", &value):
			err = parseErrorRate(&m.Settings.ErrorRate, value, errBadRate, errRateRange)
		case rest.Valued("bucketsize", &value):
			err = parse(&m.Settings.BucketSize, "BUCKETSIZE", value, bucketSizes)
			capacities.least = 2 * int64(m.Settings.BucketSize)
		case rest.Valued("maxiterations", &value):
			err = parse(&m.Settings.MaxIterations, "MAXITERATIONS", value, iterationLimits)
		case rest.Valued("expansion", &value):
			err = parse(&m.Settings.Expansion, "EXPANSION", value, expansions)
		default:
			err = errUnknownArgument
		}
	}
	if err != nil {
		return nil, err
	}
	return m, ParseIn(&m.Settings.Capacity, args[2], capacities, "Bad capacity", errCuckooCapacity("2 * BUCKETSIZE"))
}

func errCuckooCapacity(least string) Error {
	return Error(fmt.Sprintf("Capacity must be in the range [%s, %d]", least, math.MaxInt64))
}

func planCuckooInsert(ifAbsent bool) writeHandler {
	outside := errCuckooCapacity("cf-bucket-size * 2")
	return func(s *Session, args [][]byte) (filter.Mutation, error) {
		add := s.newAdd(filter.Cuckoo, args[1], nil)
		add.IfAbsent = ifAbsent
		return add, parseInsert(add, args[2:], func(rest *Words) error {
			var value []byte
			if !rest.Valued("capacity", &value) {
				return errUnknownArgument
			}
			return ParseIn(&add.Settings.Capacity, value, cuckooCapacities, "Bad capacity", outside)
		})
	}
}

// CF.INSERTNX has three answers, so it gives integers in RESP3 too.
func replyCuckooInsert(alwaysIntegers bool) replyHandler {
	return func(s *Session, result filter.Result) error {
		if result.Err != nil {
			return result.Err
		}
		out := &resp.Writer{Bytes: s.Out.Bytes, RESP3: s.Out.RESP3 && !alwaysIntegers}
		out.Array(len(result.Changed))
		if result.Refused == nil {
			out.Bools(result.Changed)
		}
		for i, err := range result.Refused {
			switch full := errors.Is(err, cuckoo.ErrFull); {
			case err == nil, full && out.RESP3:
				out.Bool(result.Changed[i])
			case full:
				out.Int(-1)
			default:
				out.Error(wording(err))
			}
		}
		s.Out.Bytes = out.Bytes
		return nil
	}
}

func cuckooInfo(s *Session, f *filter.Filter, _ [][]byte) error {
	tables, settings := f.Cuckoo(), f.Settings()
	s.writeInfo(
		resp.Field{Name: "Size", Value: f.Memory()},
		resp.Field{Name: "Number of buckets", Value: tables.Buckets()},
		resp.Field{Name: "Number of filters", Value: tables.Tables()},
		resp.Field{Name: "Number of items inserted", Value: f.Count()},
		resp.Field{Name: "Number of items deleted", Value: tables.Deletes()},
		resp.Field{Name: "Bucket size", Value: settings.BucketSize},
		resp.Field{Name: "Expansion rate", Value: settings.Expansion},
		resp.Field{Name: "Max iterations", Value: settings.MaxIterations},
	)
	return nil
}

func cuckooDebug(s *Session, f *filter.Filter, _ [][]byte) error {
	tables, settings := f.Cuckoo(), f.Settings()
	s.Out.String(fmt.Sprintf("bktsize:%d buckets:%d items:%d deletes:%d filters:%d max_iterations:%d expansion:%d",
		settings.BucketSize, tables.Buckets(), f.Count(), tables.Deletes(), tables.Tables(), settings.MaxIterations, settings.Expansion))
	return nil
}
