package command

import (
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
	"github.com/weir/weir/internal/rdb"
)

// MaxArgumentSize bounds each argument of a request, and so the payloads that DUMP gives: RESTORE could take no larger.
const MaxArgumentSize = 64 << 20

// Redis's words.
const (
	errBusyKey         = Error("BUSYKEY Target key name already exists.")
	errPayloadChecksum = Error("ERR DUMP payload version or checksum are wrong")
	errBadPayload      = Error("ERR Bad data format")
)

func wholeDumpCommands() []*Command {
	const arguments = " key ttl payload [REPLACE] [ABSTTL] [IDLETIME seconds] [FREQ frequency]..."
	return []*Command{{
		Usage:   "DUMP key",
		Summary: "Returns a filter of up to 64 MiB as [one payload](dumps.md#dump-and-restore), or null.",
		Flags:   costly | readsLong, Read: dumpWhole,
	}, {
		Usage:   "RESTORE" + arguments,
		Summary: "Creates a filter from a payload of `DUMP`, weir's or RedisBloom's. `ttl` is in milliseconds, or 0 for no expiry.",
		Write:   planRestore, Reply: replyRestore,
	}, {
		Usage:   "RESTORE-ASKING" + arguments,
		Summary: "The same as `RESTORE`. A Redis Cluster's `MIGRATE` sends it.",
		Write:   planRestore, Reply: replyRestore,
	}}
}

func dumpWhole(s *Session, v filter.View, args [][]byte) error {
	f := v.Get(s.DB, args[1])
	if f == nil {
		s.Out.Null()
		return nil
	}
	payload, err := dump.Payload(v, f)
	if err != nil {
		return err
	}
	size := payload.Size()
	if size > MaxArgumentSize {
		return fmt.Errorf("the payload would take %s, and the limit is 64 MiB; use weir export, weir migrate or SCANDUMP", humanize.IBytes(uint64(size)))
	}
	s.Out.BulkFrom(size, func(dst []byte) []byte { return payload.Append(dst, v.GiveWay) })
	return nil
}

func planRestore(s *Session, args [][]byte) (filter.Mutation, error) {
	replace, absolute, err := parseRestoreOptions(args[4:])
	if err != nil {
		return nil, err
	}
	var millis int64
	if err := ParseIn(&millis, args[2], Interval{0, math.MaxInt64}, errNotInteger, "ERR Invalid TTL value, must be >= 0"); err != nil {
		return nil, err
	}
	if millis > s.env.mostMillis(!absolute) {
		return nil, Error("ERR invalid expire time in 'restore' command")
	}
	m, err := dump.Restore(s.Key(args[1]), args[3])
	if _, foreign := errors.AsType[rdb.TypeError](err); foreign {
		return nil, fmt.Errorf("%w, and weir holds only Bloom and cuckoo filters, its own or RedisBloom's", err)
	}
	if err != nil {
		return nil, reword(reword(err, errPayloadChecksum, rdb.ErrChecksum), errBadPayload, rdb.ErrMalformed)
	}
	m.Replace, m.Millis, m.Relative = replace, millis, !absolute
	return m, nil
}

// parseRestoreOptions checks IDLETIME and FREQ, and then drops them: they guide eviction, and weir evicts nothing.
func parseRestoreOptions(rest Words) (replace, absolute bool, err error) {
	var idleTime, frequency []byte
	for err == nil && len(rest) > 0 {
		switch {
		case rest.Flag("replace"):
			replace = true
		case rest.Flag("absttl"):
			absolute = true
		case frequency == nil && rest.Valued("idletime", &idleTime):
			err = ParseIn(new(int64), idleTime, Interval{0, math.MaxInt64}, errNotInteger, "ERR Invalid IDLETIME value, must be >= 0")
		case idleTime == nil && rest.Valued("freq", &frequency):
			err = ParseIn(new(uint8), frequency, Interval{0, math.MaxUint8}, errNotInteger, "ERR Invalid FREQ value, must be >= 0 and <= 255")
		default:
			err = ErrSyntax
		}
	}
	return replace, absolute, err
}

func replyRestore(s *Session, result filter.Result) error {
	return reword(reword(replyOK(s, result), errBusyKey, filter.ErrExists), errBadPayload, filter.ErrLayers)
}
