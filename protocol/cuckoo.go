package protocol

import (
	"errors"
	"fmt"
	"math"

	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

func cuckooCommands() []*command {
	return []*command{{
		usage:   "CF.RESERVE key capacity [ERROR error-rate] [BUCKETSIZE size] [MAXITERATIONS iterations] [EXPANSION expansion]",
		summary: "Creates a cuckoo filter. With `EXPANSION 0` it never grows.",
		write:   planCuckooReserve, reply: replyOK,
	}, {
		usage:   "CF.ADD key item",
		summary: "Stores a copy of an item, creating the filter if need be.",
		flags:   perItem, write: planAdd(filter.Cuckoo, false), reply: replyEach,
	}, {
		usage:   "CF.ADDNX key item",
		summary: "Stores an item unless it looks present. After an answer of 0 there is no copy to delete.",
		flags:   perItem, write: planAdd(filter.Cuckoo, true), reply: replyEach,
	}, {
		usage:   "CF.INSERT key [CAPACITY capacity] [NOCREATE] ITEMS item...",
		summary: "Stores a copy of each item. Answers -1 (false in RESP3) for one that did not fit.",
		write:   planCuckooInsert(false), reply: replyCuckooInsert(false),
	}, {
		usage:   "CF.INSERTNX key [CAPACITY capacity] [NOCREATE] ITEMS item...",
		summary: "Stores each item that does not look present. Answers -1 for one that did not fit.",
		write:   planCuckooInsert(true), reply: replyCuckooInsert(true),
	}, {
		usage:   "CF.EXISTS key item",
		summary: "Answers 0 if the filter has no copy of the item, and 1 if it may have.",
		flags:   perItem, read: lookUp(filter.Cuckoo, false), hedge: lookUpHedge(filter.Cuckoo, false),
	}, {
		usage:   "CF.MEXISTS key item...",
		summary: "Looks up several items.",
		read:    lookUp(filter.Cuckoo, true), hedge: lookUpHedge(filter.Cuckoo, true),
	}, {
		usage:   "CF.COUNT key item",
		summary: "Counts an item's copies. The count may be too high, never too low.",
		read:    cuckooCount,
	}, {
		usage:   "CF.DEL key item",
		summary: "Removes one copy. Deleting an item that has none can remove another item.",
		flags:   perItem,
		write: func(c *client, args [][]byte) (filter.Mutation, error) {
			return &filter.DeleteItems{Key: c.key(args[1]), Items: args[2:]}, nil
		},
		reply: rewording(replyEach, "Not found", filter.ErrNotFound, filter.ErrWrongKind),
	}, {
		usage:   "CF.COMPACT key",
		summary: "Moves items into older tables, and frees the tables that this empties.",
		write: func(c *client, args [][]byte) (filter.Mutation, error) {
			return &filter.Compact{Key: c.key(args[1])}, nil
		},
		reply: rewording(replyOK, "Cuckoo filter was not found", filter.ErrNotFound, filter.ErrWrongKind),
	}, {
		usage:   "CF.INFO key",
		summary: "Describes a cuckoo filter.",
		read:    describe(filter.Cuckoo, cuckooInfo),
	}, {
		usage:   "CF.DEBUG key",
		summary: "Describes a cuckoo filter in one line.",
		read:    describe(filter.Cuckoo, cuckooDebug),
	}}
}

func planCuckooReserve(c *client, args [][]byte) (filter.Mutation, error) {
	if len(args)%2 == 0 {
		return nil, errWrongArity
	}
	m := &filter.Create{Key: c.key(args[1]), Settings: c.server.NewSettings(filter.Cuckoo)}
	parse := func(field *int, name replyError, value []byte, within interval) error {
		return parseIn(field, value, within, "Couldn't parse "+name, name+": value must be in the range %s")
	}
	capacities := cuckooCapacities
	var err error
	for rest := options(args[3:]); err == nil && len(rest) > 0; {
		switch value := []byte(nil); {
		case rest.valued("error", &value):
			err = parseErrorRate(&m.Settings.ErrorRate, value, errBadRate, errRateRange)
		case rest.valued("bucketsize", &value):
			err = parse(&m.Settings.BucketSize, "BUCKETSIZE", value, bucketSizes)
			capacities.least = 2 * int64(m.Settings.BucketSize)
		case rest.valued("maxiterations", &value):
			err = parse(&m.Settings.MaxIterations, "MAXITERATIONS", value, iterationLimits)
		case rest.valued("expansion", &value):
			err = parse(&m.Settings.Expansion, "EXPANSION", value, expansions)
		default:
			err = errUnknownArgument
		}
	}
	if err != nil {
		return nil, err
	}
	return m, parseIn(&m.Settings.Capacity, args[2], capacities, "Bad capacity", errCuckooCapacity("2 * BUCKETSIZE"))
}

func errCuckooCapacity(least string) replyError {
	return replyError(fmt.Sprintf("Capacity must be in the range [%s, %d]", least, math.MaxInt64))
}

func planCuckooInsert(ifAbsent bool) writeHandler {
	outside := errCuckooCapacity("cf-bucket-size * 2")
	return func(c *client, args [][]byte) (filter.Mutation, error) {
		add := c.newAdd(filter.Cuckoo, args[1], nil)
		add.IfAbsent = ifAbsent
		return add, parseInsert(add, args[2:], func(rest *options) error {
			var value []byte
			if !rest.valued("capacity", &value) {
				return errUnknownArgument
			}
			return parseIn(&add.Settings.Capacity, value, cuckooCapacities, "Bad capacity", outside)
		})
	}
}

// CF.INSERTNX has three answers, so it gives integers in RESP3 too.
func replyCuckooInsert(alwaysIntegers bool) replyHandler {
	return func(c *client, result filter.Result) error {
		if result.Err != nil {
			return result.Err
		}
		out := &resp.Writer{Bytes: c.out.Bytes, RESP3: c.out.RESP3 && !alwaysIntegers}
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
		c.out.Bytes = out.Bytes
		return nil
	}
}

func cuckooCount(c *client, v filter.View, args [][]byte) (err error) {
	var copies uint64
	if f := v.Get(c.db, args[1]); f.Is(filter.Cuckoo) {
		copies, err = f.Copies(args[2])
	}
	if err == nil {
		c.out.Int(int64(copies))
	}
	return err
}

func cuckooInfo(c *client, f *filter.Filter, _ [][]byte) error {
	tables, settings := f.Cuckoo(), f.Settings()
	c.writeInfo(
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

func cuckooDebug(c *client, f *filter.Filter, _ [][]byte) error {
	tables, settings := f.Cuckoo(), f.Settings()
	c.out.String(fmt.Sprintf("bktsize:%d buckets:%d items:%d deletes:%d filters:%d max_iterations:%d expansion:%d",
		settings.BucketSize, tables.Buckets(), f.Count(), tables.Deletes(), tables.Tables(), settings.MaxIterations, settings.Expansion))
	return nil
}
