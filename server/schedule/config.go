package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // for CRON_TZ in an image that has no zone files

	"github.com/BurntSushi/toml"
	"github.com/robfig/cron/v3"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/source"
)

// Filter is a filter that the server keeps built.
type Filter struct {
	Key      filter.Key
	Kind     filter.Kind
	Options  rebuild.Options
	Force    bool
	Source   *source.Source
	Schedule cron.Schedule // nil to rebuild only on request
	Follow   *Follow       // nil unless it follows a table

	// table is what the filter was made from, with its variables expanded.
	table declaration
}

// sameAs reports whether two filters come from the same words in a file.
func (f Filter) sameAs(other Filter) bool {
	return f.table.Key != "" && reflect.DeepEqual(f.table, other.table)
}

// declaration is a [[filter]] table. Its source's keys are named as the flags of "weir rebuild".
type declaration struct {
	Key      string
	DB       uint8
	Kind     string
	Error    *float64
	Capacity int64
	Fold     bool
	Force    bool
	Every    duration
	Cron     string

	From, Exec, Query, Column, Match, Set string
	Lines                                 bool
	StripPrefix                           string `toml:"strip-prefix"`
	Settle                                duration
	MaxWait                               duration `toml:"max-wait"`
	IsCurrent                             bool     `toml:"source-is-current"`

	Follow, Publication string
	MaxLag              duration `toml:"max-lag"`
}

// duration needs a unit, where the decoder would take a bare number for nanoseconds. It is zero only if absent.
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf(`%q is not a duration such as "30s", "5m" or "24h"`, text)
	}
	*d = duration(source.Exactly(parsed))
	return nil
}

// Load returns the filters that a configuration file and flags declare. The path may be empty.
// The secrets are the server's own, to be masked in what a failed command printed.
func Load(path string, flags FollowFlags, secrets ...string) ([]Filter, error) {
	if path == "" {
		return parse("", flags, os.LookupEnv, secrets...)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	filters, err := parse(string(text), flags, os.LookupEnv, secrets...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return filters, nil
}

type environment func(name string) (value string, isSet bool)

func parse(text string, flags FollowFlags, env environment, secrets ...string) ([]Filter, error) {
	var file struct{ Filter []declaration }
	meta, err := toml.Decode(text, &file)
	if err != nil {
		return nil, err
	}
	if unknown := slices.DeleteFunc(meta.Undecoded(), cluster.IsShardKey); len(unknown) > 0 {
		if unknown[0].String() == "filter.window" {
			return nil, filter.ErrDeclareWindow
		}
		return nil, fmt.Errorf("unknown key %s", unknown[0])
	}
	declarations := slices.Concat(file.Filter, flags.declarations())
	for _, d := range declarations { // a command inherits the variables of every other source
		secrets = slices.Concat(secrets, loginSecrets(d.From, env))
	}
	var filters []Filter
	declared := map[filter.Key]bool{}
	for i, d := range declarations {
		d.Key = cmp.Or(d.Key, d.Follow)
		f, err := d.filter(env, secrets)
		if err == nil && declared[f.Key] {
			err = errors.New("the key is declared twice")
		}
		if err != nil {
			return nil, fmt.Errorf("filter %d (%q): %w", i+1, d.Key, err)
		}
		filters, declared[f.Key] = append(filters, f), true
	}
	return filters, checkSharedStreams(filters)
}

func (d declaration) filter(env environment, secrets []string) (Filter, error) {
	kind, isKind := filter.KindNamed(cmp.Or(strings.ToLower(d.Kind), filter.Bloom.String()))
	f := Filter{Key: filter.Key{DB: d.DB, Name: d.Key}, Kind: kind, Force: d.Force, table: d}
	f.table.From = expand(d.From, env)
	switch {
	case d.Key == "":
		return f, errors.New("key is missing")
	case d.DB >= filter.Databases:
		return f, fmt.Errorf("db must be below %d", filter.Databases)
	case !isKind:
		return f, errors.New(`kind must be "bloom" or "cuckoo"`)
	case d.Capacity < 0:
		return f, errors.New("capacity cannot be negative")
	case d.Error != nil && !(*d.Error > 0 && *d.Error <= 0.25):
		return f, errors.New("error must be above 0 and at most 0.25")
	case d.Error != nil:
		f.Options.ErrorRate = *d.Error
	}
	f.Options.Capacity, f.Options.Fold = uint64(d.Capacity), d.Fold
	_, sizeErr := filter.Settings{Kind: kind, Capacity: max(f.Options.Capacity, 1), ErrorRate: cmp.Or(f.Options.ErrorRate, 0.01)}.Size()
	var scheduleErr, sourceErr, followErr error
	f.Schedule, scheduleErr = d.schedule()
	f.Source, sourceErr = d.source(env, secrets)
	f.Follow, followErr = d.follow(env, kind)
	return f, cmp.Or(sizeErr, scheduleErr, sourceErr, followErr)
}

func (d declaration) schedule() (cron.Schedule, error) {
	switch every := time.Duration(d.Every); {
	case every != 0 && d.Cron != "":
		return nil, errors.New("give either every or cron, not both")
	case every != 0 && every < time.Second:
		return nil, errors.New("every must be at least 1s")
	case every != 0:
		return cron.Every(every), nil
	case d.Cron == "":
		return nil, nil
	case strings.Contains(d.Cron, "=") && !strings.Contains(d.Cron, " "): // the parser would panic
		return nil, errors.New("cron has a time zone but no time")
	}
	schedule, err := cron.ParseStandard(d.Cron)
	if err == nil && schedule.Next(time.Now()).IsZero() {
		err = errors.New("that time never comes")
	}
	if err != nil {
		return nil, fmt.Errorf("cron: %w", err)
	}
	return schedule, nil
}

func (d declaration) source(env environment, secrets []string) (*source.Source, error) {
	// The shell expands a command's variables itself, so that their values stay text.
	for _, match := range variable.FindAllStringSubmatch(d.From+" "+d.Exec, -1) {
		if _, isSet := env(match[1]); !isSet {
			return nil, fmt.Errorf("the environment variable %s is not set", match[1])
		}
	}
	from := expand(d.From, env)
	if from == "-" {
		return nil, errors.New("the server cannot read its standard input; give a path or a URL")
	}
	return source.New(source.Spec{
		From: from, Exec: d.Exec, Query: d.Query, Follow: d.Follow, Column: d.Column, Lines: d.Lines,
		Match: d.Match, StripPrefix: d.StripPrefix, Set: d.Set, Secrets: secrets,
		IsCurrent: d.IsCurrent, Settle: time.Duration(d.Settle), MaxWait: time.Duration(d.MaxWait),
	})
}

var (
	variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}`)
	urlParts = regexp.MustCompile(`(?s)^(\w+://)([^@/?]*@)?([^?]*)(.*)$`) // scheme, login, place and options
)

// loginSecrets returns a source's password, and the values of the variables in its login.
func loginSecrets(from string, env environment) []string {
	secrets := source.URLPasswords(expand(from, env))
	if parts := urlParts.FindStringSubmatch(from); parts != nil {
		for _, match := range variable.FindAllStringSubmatch(parts[2], -1) {
			value, _ := env(match[1])
			secrets = append(secrets, value)
		}
	}
	return secrets
}

// expand replaces each ${NAME}, and percent-encodes those in a URL's login and options.
func expand(from string, env environment) string {
	replace := func(text string, encode bool) string {
		return variable.ReplaceAllStringFunc(text, func(reference string) string {
			value, _ := env(strings.Trim(reference, "${}"))
			if encode {
				return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
			}
			return value
		})
	}
	parts := urlParts.FindStringSubmatch(from)
	if parts == nil {
		return replace(from, false)
	}
	return parts[1] + replace(parts[2], true) + replace(parts[3], false) + replace(parts[4], true)
}
