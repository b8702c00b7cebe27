package protocol

import (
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

func (s *Server) config() *config {
	return &config{*s.defaults.Load(), s.Keyspace.MaxMemory(), s.Storage.EverySecond(), s.slowLog.settings()}
}

// A parameter without set cannot be changed.
type parameter struct {
	value string
	set   func(value []byte) error
}

func invalidValue(name string) replyError { return replyError("Invalid value for `" + name + "`") }

func valueOutside(name, interval string) replyError {
	return replyError("Value for `" + name + "` must be in the range " + interval)
}

func addNumber[T int | int64 | uint64](all map[string]parameter, name string, field *T, within interval) {
	all[name] = parameter{fmt.Sprint(*field), func(value []byte) error {
		return parseIn(field, value, within, invalidValue(name), valueOutside(name, "%s"))
	}}
}

func (s *Server) parameters(c *config) map[string]parameter {
	bf, cf := &c.filters[filter.Bloom], &c.filters[filter.Cuckoo]
	all := map[string]parameter{
		"bf-error-rate": {strconv.FormatFloat(bf.ErrorRate, 'g', -1, 64), func(value []byte) error {
			return parseErrorRate(&bf.ErrorRate, value, invalidValue("bf-error-rate"), valueOutside("bf-error-rate", "(0.000000, 1.000000)"))
		}},
		"maxmemory": {strconv.FormatInt(c.maxMemory, 10), func(value []byte) (err error) {
			c.maxMemory, err = memory.ParseLimit(string(value))
			return err
		}},
		"appendfsync": {map[bool]string{false: "always", true: "everysec"}[c.everySecond], func(value []byte) (err error) {
			c.everySecond, err = parseSwitch(value, "everysec", "always")
			return reword(err, "argument(s) must be one of the following: always, everysec", errSyntax)
		}},
		"appendonly":                {value: "yes"},
		"save":                      {value: ""},
		"databases":                 {value: strconv.Itoa(filter.Databases)},
		"maxclients":                {value: strconv.Itoa(s.MaxClients)},
		"maxmemory-clients":         {value: strconv.FormatInt(s.MaxClientMemory, 10)},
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
	addNumber(all, "slowlog-log-slower-than", &c.slowLog.threshold, interval{-1, math.MaxInt64})
	addNumber(all, "slowlog-max-len", &c.slowLog.limit, interval{0, 100_000})
	for name, value := range s.Facts {
		all[name] = parameter{value: value}
	}
	return all
}

func configCommand() *command {
	return &command{usage: "CONFIG subcommand...", summary: "Reads and changes settings.", flags: whileLoading, subcommands: []*command{
		{usage: "GET pattern...", summary: "Gives the settings whose names match.", read: configGet},
		{
			usage: "SET <name value>...", summary: "Changes settings until the next start. One bad value changes none.",
			flags: privileged | affectsNext, read: configSet,
		},
	}}
}

func configGet(c *client, _ filter.View, args [][]byte) error {
	all := c.server.parameters(c.server.config())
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
	c.out.Map(len(matched))
	for _, name := range slices.Sorted(maps.Keys(matched)) {
		c.out.String(name)
		c.out.String(matched[name])
	}
	return nil
}

func configSet(c *client, _ filter.View, args [][]byte) error {
	if len(args)%2 != 0 {
		return errWrongArity
	}
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.config()
	all := s.parameters(next)
	for pair := range slices.Chunk(args[2:], 2) {
		p, known := all[strings.ToLower(string(pair[0]))]
		if !known {
			return replyErrorf("ERR Unknown option or number of arguments for CONFIG SET - '%.128s'", pair[0])
		}
		var err error = replyError("can't set immutable config")
		if p.set != nil {
			err = p.set(pair[1])
		}
		if err != nil {
			return replyErrorf("ERR CONFIG SET failed (possibly related to argument '%s') - %v", pair[0], err)
		}
	}
	if next.everySecond && s.Group != nil {
		return replyError("ERR a member of a group needs appendfsync always")
	}
	if next.everySecond != s.Storage.EverySecond() {
		if err := s.Storage.SetEverySecond(next.everySecond); err != nil {
			return err
		}
	}
	s.defaults.Store(&next.defaults)
	s.slowLog.configure(next.slowLog)
	s.Keyspace.SetMaxMemory(next.maxMemory)
	return c.okUnless(nil)
}
