package protocol

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

// This file has what the Bloom and cuckoo commands share.

type (
	readHandler  = func(*client, filter.View, [][]byte) error
	writeHandler = func(*client, [][]byte) (filter.Mutation, error)
	replyHandler = func(*client, filter.Result) error
)

// lookUp answers each item, within an array if asArray. A filter of the other
// kind counts as a missing key, as in RedisBloom.
func lookUp(kind filter.Kind, asArray bool) readHandler {
	return func(c *client, v filter.View, args [][]byte) error {
		f, items := v.Get(c.db, args[1]), args[2:]
		found := c.flags(len(items))
		if !f.Is(kind) {
			f = nil
			clear(found)
		} else if err := f.Lookup(items, found); err != nil {
			return err
		}
		if asArray {
			c.out.Array(len(items))
		}
		if present := c.out.Bools(found); f != nil {
			f.CountLookups(len(items), len(items)-present)
		}
		return nil
	}
}

// prefetch does for one-item commands that could not be merged what a filter does for a batch.
func (c *client) prefetch(v filter.View, steps []step) {
	var room [filter.MaxProbes]filter.Probe
	probes := room[:0]
	for i := range steps {
		if s := &steps[i]; s.command != nil && s.command.flags&perItem != 0 && !s.merged {
			probes = append(probes, filter.Probe{Name: s.args[1], Item: s.args[2]})
		}
	}
	if len(probes) > 1 {
		v.Prefetch(c.db, probes)
	}
}

// flags returns scratch space for n answers.
func (c *client) flags(n int) []bool {
	c.found = slices.Grow(c.found[:0], n)[:n]
	return c.found
}

// NewSettings are the defaults in force, with a fresh salt.
func (s *Server) NewSettings(kind filter.Kind) filter.Settings {
	settings := s.defaults.Load().filters[kind]
	settings.Salt = s.Salt()
	return settings
}

func (c *client) newAdd(kind filter.Kind, name []byte, items [][]byte) *filter.Add {
	return &filter.Add{
		Key:       c.key(name),
		Settings:  c.server.NewSettings(kind),
		MaxTables: c.server.defaults.Load().maxTables,
		Items:     items,
	}
}

// planAdd is for commands that take a key and items.
func planAdd(kind filter.Kind, ifAbsent bool) writeHandler {
	return func(c *client, args [][]byte) (filter.Mutation, error) {
		add := c.newAdd(kind, args[1], args[2:])
		add.IfAbsent = ifAbsent
		return add, nil
	}
}

// parseInsert reads the options of an INSERT up to its ITEMS. Option takes one
// that only this kind of filter has, or returns errUnknownArgument.
func parseInsert(add *filter.Add, rest options, option func(*options) error) error {
	for !rest.flag("items") {
		if rest.flag("nocreate") {
			add.NoCreate = true
		} else if len(rest) < 2 {
			return errWrongArity
		} else if err := option(&rest); err != nil {
			return err
		}
	}
	if add.Items = rest; len(rest) == 0 {
		return errWrongArity
	}
	return nil
}

// replyEach gives every item a reply of its own.
func replyEach(c *client, result filter.Result) error {
	if result.Refused == nil {
		c.out.Bools(result.Changed)
	}
	for i, err := range result.Refused {
		if err != nil {
			c.fail(err)
		} else {
			c.out.Bool(result.Changed[i])
		}
	}
	return result.Err
}

func replyOK(c *client, result filter.Result) error { return c.okUnless(result.Err) }

func replyCount(c *client, result filter.Result) error {
	if result.Err == nil {
		c.out.Int(result.N)
	}
	return result.Err
}

// rewording replies as reply does, but with text for the given causes.
func rewording(reply replyHandler, text replyError, causes ...error) replyHandler {
	return func(c *client, result filter.Result) error { return reword(reply(c, result), text, causes...) }
}

// describe is for commands that fail unless the key holds that kind of filter.
func describe(kind filter.Kind, write func(c *client, f *filter.Filter, args [][]byte) error) readHandler {
	return func(c *client, v filter.View, args [][]byte) error {
		f := v.Get(c.db, args[1])
		if err := f.Check(kind); err != nil {
			return err
		}
		return write(c, f, args)
	}
}

// writeInfo writes a map as RedisBloom does, with simple strings for keys.
func (c *client) writeInfo(fields ...resp.Field) {
	c.out.Map(len(fields))
	for _, field := range fields {
		c.out.Simple(field.Name)
		c.out.Value(field.Value)
	}
}
