package command

import (
	"errors"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

// This file has what the Bloom and cuckoo commands share.

type (
	writeHandler = func(*Session, [][]byte) (filter.Mutation, error)
	replyHandler = func(*Session, filter.Result) error
)

// scratch returns scratch space for n answers.
func (s *Session) scratch(n int) []bool {
	s.found = slices.Grow(s.found[:0], n)[:n]
	return s.found
}

// NewSettings are the defaults in force, with a fresh salt.
func (e *Env) NewSettings(kind filter.Kind) filter.Settings {
	settings := e.defaults.Load().filters[kind]
	settings.Salt = e.Salt()
	return settings
}

func (s *Session) newAdd(kind filter.Kind, name []byte, items [][]byte) *filter.Add {
	return &filter.Add{
		Key:       s.Key(name),
		Settings:  s.env.NewSettings(kind),
		MaxTables: s.env.defaults.Load().maxTables,
		Items:     items,
	}
}

// planAdd is for commands that take a key and items.
func planAdd(kind filter.Kind, ifAbsent bool) writeHandler {
	return func(s *Session, args [][]byte) (filter.Mutation, error) {
		add := s.newAdd(kind, args[1], args[2:])
		add.IfAbsent = ifAbsent
		return add, nil
	}
}

// hasOption looks among a RESERVE's options for one of weir's own, which RedisBloom's rules on their number do not allow for.
func hasOption(options [][]byte, option string) bool {
	return slices.ContainsFunc(options, func(word []byte) bool { return Is(word, option) })
}

// parseInsert reads the options of an INSERT up to its ITEMS, which only BF.INSERT may leave
// out. Option takes one that only this kind of filter has, or returns errUnknownArgument.
func parseInsert(add *filter.Add, rest Words, option func(*Words) error) error {
	for !rest.Flag("items") {
		var err error
		switch {
		case len(rest) == 0 && add.Settings.Kind != filter.Cuckoo:
			return nil
		case rest.Flag("nocreate"):
			add.NoCreate = true
		case rest.Flag("fold"):
			add.Settings.Fold = true
		default:
			err = option(&rest)
		}
		if errors.Is(err, errUnknownArgument) && len(rest) < 2 {
			return errWrongArity
		}
		if err != nil {
			return err
		}
	}
	add.Items = rest
	if len(rest) == 0 {
		return errWrongArity
	}
	return nil
}

// replyEach gives every item a reply of its own.
func replyEach(s *Session, result filter.Result) error {
	if result.Refused == nil {
		s.Out.Bools(result.Changed)
	}
	for i, err := range result.Refused {
		if err != nil {
			s.Fail(err)
		} else {
			s.Out.Bool(result.Changed[i])
		}
	}
	return result.Err
}

func replyOK(s *Session, result filter.Result) error { return s.OKUnless(result.Err) }

func replyCount(s *Session, result filter.Result) error {
	if result.Err == nil {
		s.Out.Int(result.N)
	}
	return result.Err
}

// rewording replies as reply does, but with text for the given causes.
func rewording(reply replyHandler, text Error, causes ...error) replyHandler {
	return func(s *Session, result filter.Result) error { return reword(reply(s, result), text, causes...) }
}

// describe is for commands that fail unless the key holds that kind of filter.
func describe(kind filter.Kind, write func(s *Session, f *filter.Filter, args [][]byte) error) Handler {
	return func(s *Session, v filter.View, args [][]byte) error {
		f := v.Get(s.DB, args[1])
		if err := f.Check(kind); err != nil {
			return err
		}
		return write(s, f, args)
	}
}

// writeInfo writes a map as RedisBloom does, with simple strings for keys.
func (s *Session) writeInfo(fields ...resp.Field) {
	s.Out.Map(len(fields))
	for _, field := range fields {
		s.Out.Simple(field.Name)
		s.Out.Value(field.Value)
	}
}
