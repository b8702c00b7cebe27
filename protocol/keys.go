package protocol

import (
	"iter"
	"math"
	"strconv"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/glob"
)

func keyCommands() []*command {
	const errNoSuchKey = "ERR no such key"
	return []*command{
		{usage: "DEL key...", summary: "Deletes keys.", write: planDelete, reply: replyCount},
		{usage: "UNLINK key...", summary: "The same as `DEL`.", write: planDelete, reply: replyCount},
		{usage: "EXISTS key...", summary: "Counts the keys that exist.", read: countExisting},
		{usage: "TYPE key", summary: "Answers `MBbloom--`, `MBbloomCF` or `none`.", read: readType},
		{
			usage: "RENAME key newkey", summary: "Renames a key, replacing any that has the new name.",
			write: planRename(true), reply: rewording(replyOK, errNoSuchKey, filter.ErrNotFound),
		},
		{
			usage: "RENAMENX key newkey", summary: "Renames a key unless the new name is taken.",
			write: planRename(false), reply: rewording(replyCount, errNoSuchKey, filter.ErrNotFound),
		},
		{usage: "COPY key newkey [DB index] [REPLACE]", summary: "Copies a filter with its expiry.", write: planCopy, reply: replyCount},
		{usage: "KEYS pattern", summary: "Lists the keys that match.", flags: costly | listsKeys, read: listKeys},
		{
			usage:   "SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]",
			summary: "Lists keys a few at a time. Each that exists throughout appears at least once.", flags: costly | listsKeys, read: scanKeys,
		},
		{usage: "DBSIZE", summary: "Counts the database's keys.", flags: listsKeys, read: countKeys},
		{usage: "FLUSHDB [ASYNC|SYNC]", summary: "Deletes the database's keys.", write: planFlush(false), reply: replyOK},
		{usage: "FLUSHALL [ASYNC|SYNC]", summary: "Deletes every key.", write: planFlush(true), reply: replyOK},
		{usage: "MEMORY subcommand...", summary: "Reports on memory.", subcommands: []*command{
			{usage: "USAGE key [SAMPLES count]", summary: "Gives the bytes that a key counts against `maxmemory`.", read: memoryUsage},
		}},
	}
}

func planDelete(c *client, args [][]byte) (filter.Mutation, error) {
	m := new(filter.Delete)
	for _, name := range args[1:] {
		m.Keys = append(m.Keys, c.key(name))
	}
	return m, nil
}

func countExisting(c *client, v filter.View, args [][]byte) error {
	var count int64
	for _, name := range args[1:] {
		if v.Get(c.db, name) != nil {
			count++
		}
	}
	c.out.Int(count)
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

func readType(c *client, v filter.View, args [][]byte) error {
	c.out.Simple(typeName(v.Get(c.db, args[1])))
	return nil
}

func planRename(replace bool) writeHandler {
	return func(c *client, args [][]byte) (filter.Mutation, error) {
		return &filter.Rename{Transfer: filter.Transfer{From: c.key(args[1]), To: c.key(args[2]), Replace: replace}}, nil
	}
}

func planCopy(c *client, args [][]byte) (_ filter.Mutation, err error) {
	m := &filter.Copy{Transfer: filter.Transfer{From: c.key(args[1]), To: c.key(args[2])}}
	for rest := options(args[3:]); err == nil && len(rest) > 0; {
		switch value := []byte(nil); {
		case rest.flag("replace"):
			m.Replace = true
		case rest.valued("db", &value):
			err = parseDB(&m.To.DB, value)
		default:
			err = errSyntax
		}
	}
	if err == nil && m.From == m.To {
		err = replyError("ERR source and destination objects are the same")
	}
	return m, err
}

func planFlush(all bool) writeHandler {
	return func(c *client, args [][]byte) (filter.Mutation, error) {
		switch {
		case len(args) > 1 && !is(args[1], "async") && !is(args[1], "sync"):
			return nil, errSyntax
		case all:
			return &filter.Flush{Last: filter.Databases - 1}, nil
		default:
			return &filter.Flush{First: c.db, Last: c.db}, nil
		}
	}
}

func countKeys(c *client, v filter.View, _ [][]byte) error {
	keys, _ := v.Len(c.db)
	c.out.Int(int64(keys))
	return nil
}

const errPatternSize = replyError("ERR the pattern is longer than 1 KiB")

// matching lists the names that fit the pattern, and the type unless that is nil.
func matching(filters iter.Seq[*filter.Filter], pattern, typ []byte) (names []string, _ error) {
	if len(pattern) > maxPatternSize {
		return nil, errPatternSize
	}
	matcher := glob.New(string(pattern))
	for f := range filters {
		if name := f.Key().Name; (typ == nil || is(typ, typeName(f))) && matcher.Match(name) {
			names = append(names, name)
		}
	}
	return names, matcher.Err()
}

func listKeys(c *client, v filter.View, args [][]byte) error {
	filters, _ := v.Scan(c.db, 0, math.MaxInt)
	names, err := matching(filters, args[1], nil)
	if err == nil {
		c.out.Strings(names...)
	}
	return err
}

func scanKeys(c *client, v filter.View, args [][]byte) error {
	cursor, err := strconv.ParseUint(string(args[1]), 10, 64)
	if err != nil {
		return replyError("ERR invalid cursor")
	}
	pattern, count := []byte("*"), 10
	var typ, value []byte
	for rest := options(args[2:]); err == nil && len(rest) > 0; {
		if rest.valued("count", &value) {
			err = parseIn(&count, value, interval{1, math.MaxInt64}, errNotInteger, errSyntax)
		} else if !rest.valued("match", &pattern) && !rest.valued("type", &typ) {
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	filters, next := v.Scan(c.db, cursor, count)
	names, err := matching(filters, pattern, typ)
	if err == nil {
		c.out.Array(2)
		c.out.String(strconv.FormatUint(next, 10))
		c.out.Strings(names...)
	}
	return err
}

func memoryUsage(c *client, v filter.View, args [][]byte) error {
	switch f := v.Get(c.db, args[2]); {
	case len(args) > 3 && (len(args) != 5 || !is(args[3], "samples")):
		return errSyntax
	case len(args) == 5 && parseIn(new(int), args[4], interval{0, math.MaxInt64}, errNotInteger, errSyntax) != nil:
		return errNotInteger
	case f == nil:
		c.out.Null()
	default:
		c.out.Int(f.Memory())
	}
	return nil
}
