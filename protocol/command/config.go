package command

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/glob"
	"github.com/weir/weir/internal/memory"
)

// defaults shape the filters that are created without options.
type defaults struct {
	filters   [2]filter.Settings // by kind
	maxTables int
}

func firstDefaults() *defaults {
	return &defaults{maxTables: 32, filters: [2]filter.Settings{
		filter.Bloom: {Kind: filter.Bloom, Capacity: 100, ErrorRate: 0.01, Expansion: 2},
		filter.Cuckoo: {
			Kind: filter.Cuckoo, Capacity: 1024, Expansion: cuckoo.DefaultExpansion,
			BucketSize: cuckoo.DefaultBucketSize, MaxIterations: cuckoo.DefaultMaxIterations,
		},
	}}
}

// config is a copy of all that CONFIG SET can change.
type config struct {
	defaults
	maxMemory   int64
	everySecond bool
	slowLog     slowLogSettings
}

func (e *Env) config() *config {
	return &config{*e.defaults.Load(), e.Keyspace.MaxMemory(), e.Storage.EverySecond(), e.SlowLog.settings()}
}

// A parameter without set cannot be changed.
type parameter struct {
	value string
	set   func(value []byte) error
}

func invalidValue(name string) Error { return Error("Invalid value for `" + name + "`") }

func valueOutside(name, interval string) Error {
	return Error("Value for `" + name + "` must be in the range " + interval)
}

func addNumber[T int | int64 | uint64](all map[string]parameter, name string, field *T, within Interval) {
	all[name] = parameter{fmt.Sprint(*field), func(value []byte) error {
		return ParseIn(field, value, within, invalidValue(name), valueOutside(name, "%s"))
	}}
}

func (e *Env) parameters(c *config) map[string]parameter {
	bf, cf := &c.filters[filter.Bloom], &c.filters[filter.Cuckoo]
	all := map[string]parameter{
		"bf-error-rate": {strconv.FormatFloat(bf.ErrorRate, 'g', -1, 64), func(value []byte) error {
			return parseErrorRate(&bf.ErrorRate, value, invalidValue("bf-error-rate"), valueOutside("bf-error-rate", "(0.000000, 1.000000)"))
		}},
		"cf-error-rate": {strconv.FormatFloat(cf.ErrorRate, 'g', -1, 64), func(value []byte) error {
			if rate, err := strconv.ParseFloat(string(value), 64); err == nil && rate == 0 {
				cf.ErrorRate = 0 // No rate means the longest fingerprints.
				return nil
			}
			return parseErrorRate(&cf.ErrorRate, value, invalidValue("cf-error-rate"), valueOutside("cf-error-rate", "[0.000000, 1.000000)"))
		}},
		"maxmemory": {strconv.FormatInt(c.maxMemory, 10), func(value []byte) (err error) {
			c.maxMemory, err = memory.ParseLimit(string(value))
			return err
		}},
		"appendfsync": {map[bool]string{false: "always", true: "everysec"}[c.everySecond], func(value []byte) (err error) {
			c.everySecond, err = ParseSwitch(value, "everysec", "always")
			return reword(err, "argument(s) must be one of the following: always, everysec", ErrSyntax)
		}},
		"appendonly":                {value: "yes"},
		"save":                      {value: ""},
		"databases":                 {value: strconv.Itoa(filter.Databases)},
		"maxmemory-policy":          {value: "noeviction"},
		"latency-monitor-threshold": {value: "0"},
	}
	addNumber(all, "bf-initial-size", &bf.Capacity, bloomCapacities)
	addNumber(all, "bf-expansion-factor", &bf.Expansion, expansions)
	addNumber(all, "cf-initial-size", &cf.Capacity, cuckooCapacities)
	addNumber(all, "cf-bucket-size", &cf.BucketSize, bucketSizes)
	addNumber(all, "cf-max-iterations", &cf.MaxIterations, iterationLimits)
	addNumber(all, "cf-expansion-factor", &cf.Expansion, expansions)
	addNumber(all, "cf-max-expansions", &c.maxTables, tableLimits)
	addNumber(all, "slowlog-log-slower-than", &c.slowLog.threshold, Interval{-1, math.MaxInt64})
	addNumber(all, "slowlog-max-len", &c.slowLog.limit, Interval{0, 100_000})
	for name, value := range e.Facts {
		all[name] = parameter{value: value}
	}
	return all
}

func configCommand() *Command {
	return &Command{Usage: "CONFIG subcommand...", Summary: "Reads and changes settings.", Flags: WhileLoading, Subcommands: []*Command{
		{Usage: "GET pattern...", Summary: "Gives the settings whose names match.", Read: configGet},
		{
			Usage: "SET <name value>...", Summary: "Changes settings until the next start. One bad value changes none.",
			Flags: Privileged | AffectsNext, Act: configSet,
		},
	}}
}

func configGet(s *Session, _ filter.View, args [][]byte) error {
	all := s.env.parameters(s.env.config())
	matched := map[string]string{}
	for _, pattern := range args[2:] {
		if len(pattern) > maxPatternSize {
			return errPatternSize
		}
		matcher := glob.New(strings.ToLower(string(pattern)))
		for name, p := range all {
			if matcher.Match(name) {
				matched[name] = p.value
			}
		}
	}
	s.Out.Map(len(matched))
	for _, name := range slices.Sorted(maps.Keys(matched)) {
		s.Out.String(name)
		s.Out.String(matched[name])
	}
	return nil
}

func configSet(s *Session, _ filter.View, args [][]byte) error {
	e := s.env
	e.configMu.Lock()
	defer e.configMu.Unlock()
	next, err := e.configWith(args[2:])
	if err != nil {
		return err
	}
	e.Storage.SetEverySecond(next.everySecond)
	e.defaults.Store(&next.defaults)
	e.SlowLog.configure(next.slowLog)
	e.Keyspace.SetMaxMemory(next.maxMemory)
	s.Out.OK()
	return nil
}

// configWith returns the settings in force, changed by pairs of names and values.
func (e *Env) configWith(pairs [][]byte) (*config, error) {
	if len(pairs)%2 != 0 {
		return nil, errWrongArity
	}
	next := e.config()
	all := e.parameters(next)
	for pair := range slices.Chunk(pairs, 2) {
		p, known := all[strings.ToLower(string(pair[0]))]
		if !known {
			return nil, Errorf("ERR Unknown option or number of arguments for CONFIG SET - '%.128s'", pair[0])
		}
		var err error = Error("can't set immutable config")
		if p.set != nil {
			err = p.set(pair[1])
		}
		if err != nil {
			return nil, Errorf("ERR CONFIG SET failed (possibly related to argument '%s') - %v", pair[0], err)
		}
	}
	cf := next.filters[filter.Cuckoo]
	if _, err := cf.Size(); errors.Is(err, cuckoo.ErrErrorRate) {
		return nil, Errorf("ERR CONFIG SET failed (possibly related to argument 'cf-error-rate') - %v", err)
	}
	if next.everySecond && e.Group != nil {
		return nil, Error("ERR a member of a group needs appendfsync always")
	}
	return next, nil
}
