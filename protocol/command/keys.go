package command

import (
	"iter"
	"math"
	"strconv"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/glob"
)

func keyCommands() []*Command {
	const errNoSuchKey = "ERR no such key"
	return []*Command{
		{Usage: "DEL key...", Summary: "Deletes keys.", Write: planDelete, Reply: replyCount},
		{Usage: "UNLINK key...", Summary: "The same as `DEL`.", Write: planDelete, Reply: replyCount},
		{Usage: "EXISTS key...", Summary: "Counts the keys that exist.", Read: countExisting},
		{Usage: "TYPE key", Summary: "Answers `MBbloom--`, `MBbloomCF` or `none`.", Read: readType},
		{
			Usage: "RENAME key newkey", Summary: "Renames a key, replacing any that has the new name.",
			Write: planRename(true), Reply: rewording(replyOK, errNoSuchKey, filter.ErrNotFound),
		},
		{
			Usage: "RENAMENX key newkey", Summary: "Renames a key unless the new name is taken.",
			Write: planRename(false), Reply: rewording(replyCount, errNoSuchKey, filter.ErrNotFound),
		},
		{Usage: "COPY key newkey [DB index] [REPLACE]", Summary: "Copies a filter with its expiry.", Write: planCopy, Reply: replyCount},
		{Usage: "KEYS pattern", Summary: "Lists the keys that match.", Flags: costly | listsKeys, Read: listKeys},
		{
			Usage:   "SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]",
			Summary: "Lists keys a few at a time. Each that exists throughout appears at least once.", Flags: costly | listsKeys, Read: scanKeys,
		},
		{Usage: "DBSIZE", Summary: "Counts the database's keys.", Flags: listsKeys, Read: countKeys},
		{Usage: "FLUSHDB [ASYNC|SYNC]", Summary: "Deletes the database's keys.", Write: planFlush(false), Reply: replyOK},
		{Usage: "FLUSHALL [ASYNC|SYNC]", Summary: "Deletes every key.", Write: planFlush(true), Reply: replyOK},
		{Usage: "MEMORY subcommand...", Summary: "Reports on memory.", Subcommands: []*Command{
			{Usage: "USAGE key [SAMPLES count]", Summary: "Gives the bytes that a key counts against `maxmemory`.", Read: memoryUsage},
		}},
	}
}

func planDelete(s *Session, args [][]byte) (filter.Mutation, error) {
	m := new(filter.Delete)
	for _, name := range args[1:] {
		m.Keys = append(m.Keys, s.Key(name))
	}
	return m, nil
}

func countExisting(s *Session, v filter.View, args [][]byte) error {
	var count int64
	for _, name := range args[1:] {
		if v.Get(s.DB, name) != nil {
			count++
		}
	}
	s.Out.Int(count)
	return nil
}

// typeName is RedisBloom's.
func typeName(f *filter.Filter) string {
	switch {
	case f == nil:
		return "none"
	case f.Is(filter.Bloom):
		return "MBbloom--"
	default:
		return "MBbloomCF"
	}
}

func readType(s *Session, v filter.View, args [][]byte) error {
	s.Out.Simple(typeName(v.Get(s.DB, args[1])))
	return nil
}

func planRename(replace bool) writeHandler {
	return func(s *Session, args [][]byte) (filter.Mutation, error) {
		return &filter.Rename{Transfer: filter.Transfer{From: s.Key(args[1]), To: s.Key(args[2]), Replace: replace}}, nil
	}
}

func planCopy(s *Session, args [][]byte) (_ filter.Mutation, err error) {
	m := &filter.Copy{Transfer: filter.Transfer{From: s.Key(args[1]), To: s.Key(args[2])}}
	for rest := Words(args[3:]); err == nil && len(rest) > 0; {
		switch value := []byte(nil); {
		case rest.Flag("replace"):
			m.Replace = true
		case rest.Valued("db", &value):
			err = parseDB(&m.To.DB, value)
		default:
			err = ErrSyntax
		}
	}
	if err == nil && m.To.DB != 0 && s.env.Cluster != nil {
		err = Error("ERR DB index is out of range")
	}
	if err == nil && m.From == m.To {
		err = Error("ERR source and destination objects are the same")
	}
	return m, err
}

func planFlush(all bool) writeHandler {
	return func(s *Session, args [][]byte) (filter.Mutation, error) {
		switch {
		case len(args) > 1 && !Is(args[1], "async") && !Is(args[1], "sync"):
			return nil, ErrSyntax
		case all:
			return &filter.Flush{Last: filter.Databases - 1}, nil
		default:
			return &filter.Flush{First: s.DB, Last: s.DB}, nil
		}
	}
}

func countKeys(s *Session, v filter.View, _ [][]byte) error {
	keys, _ := v.Len(s.DB)
	s.Out.Int(int64(keys))
	return nil
}

const errPatternSize = Error("ERR the pattern is longer than 1 KiB")

// matching lists the names that fit the pattern, and the type unless that is nil.
func matching(filters iter.Seq[*filter.Filter], pattern, typ []byte) (names []string, _ error) {
	if len(pattern) > maxPatternSize {
		return nil, errPatternSize
	}
	matcher := glob.New(string(pattern))
	for f := range filters {
		if name := f.Key().Name; (typ == nil || Is(typ, typeName(f))) && matcher.Match(name) {
			names = append(names, name)
		}
	}
	return names, matcher.Err()
}

func listKeys(s *Session, v filter.View, args [][]byte) error {
	filters, _ := v.Scan(s.DB, 0, math.MaxInt)
	names, err := matching(filters, args[1], nil)
	if err == nil {
		s.Out.Strings(names...)
	}
	return err
}

func scanKeys(s *Session, v filter.View, args [][]byte) error {
	cursor, err := strconv.ParseUint(string(args[1]), 10, 64)
	if err != nil {
		return Error("ERR invalid cursor")
	}
	pattern, count := []byte("*"), 10
	var typ, value []byte
	for rest := Words(args[2:]); err == nil && len(rest) > 0; {
		if rest.Valued("count", &value) {
			err = ParseIn(&count, value, Interval{1, math.MaxInt64}, errNotInteger, ErrSyntax)
		} else if !rest.Valued("match", &pattern) && !rest.Valued("type", &typ) {
			err = ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	filters, next := v.Scan(s.DB, cursor, count)
	names, err := matching(filters, pattern, typ)
	if err == nil {
		s.Out.Array(2)
		s.Out.String(strconv.FormatUint(next, 10))
		s.Out.Strings(names...)
	}
	return err
}

func memoryUsage(s *Session, v filter.View, args [][]byte) error {
	switch f := v.Get(s.DB, args[2]); {
	case len(args) > 3 && (len(args) != 5 || !Is(args[3], "samples")):
		return ErrSyntax
	case len(args) == 5 && ParseIn(new(int), args[4], Interval{0, math.MaxInt64}, errNotInteger, ErrSyntax) != nil:
		return errNotInteger
	case f == nil:
		s.Out.Null()
	default:
		s.Out.Int(f.Memory())
	}
	return nil
}
