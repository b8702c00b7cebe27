// Package source turns a file, standard input, a command, a SQL query or a
// Redis server into a stream of items.
//
//	file, standard input, command -> source/text -+
//	PostgreSQL, MySQL -------------> source/sql --+-> source/stream -> sink
//	Redis ----------------------------------------+
//
// An item that a rebuild misses reads as absent, while an item too many costs
// next to nothing. So a value that can be read in two ways is delivered in
// both, and input that may hide a key is refused. No name or error holds a password
// that weir was given.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weir/weir/source/sql"
	"github.com/weir/weir/source/stream"
	"github.com/weir/weir/source/text"
)

// Defaults for a Spec's durations.
const (
	DefaultSettle  = 2 * time.Second
	DefaultMaxWait = 5 * time.Minute
)

// Exactly prepares a user's duration for a Spec. Zero would mean the default there, so it becomes a nanosecond.
func Exactly(d time.Duration) time.Duration { return cmp.Or(d, time.Nanosecond) }

// Spec describes a source. Messages name its fields as `weir rebuild` names its flags.
type Spec struct {
	From string // a path, "-" for standard input, or a postgres://, mysql:// or redis:// URL
	Exec string // a shell command whose output is read as a file is, in place of From

	Column string // the keys' column in a table, in JSON Lines or in a query's result
	Lines  bool   // every line is one key, whatever it looks like
	Query  string // the SQL that selects the keys
	// Follow names a column whose change stream brings the rows of later writes, so that
	// only earlier writers are waited for. Its query comes from [Source.WithQuery].
	Follow string

	Match       string // a Redis glob pattern
	StripPrefix string // removed from each Redis key name or member
	Set         string // a Redis set whose members are read in place of key names

	// IsCurrent is the user's word that the source has every item added before the
	// job began, where that cannot be checked: an export, a replica, a limited login.
	IsCurrent bool
	Settle    time.Duration // the pause before a live source is read; zero means DefaultSettle
	MaxWait   time.Duration // the longest wait for open transactions; zero means DefaultMaxWait

	// Secrets are masked in what a failed command printed. URLs' passwords, and those
	// that weir reads from its environment, are masked without being listed here.
	Secrets []string

	Stdin io.Reader // what "-" reads; nil means os.Stdin
}

type (
	// Progress says what a Read is doing.
	Progress = stream.Progress
	// Summary says what a Read did.
	Summary = stream.Summary
)

// The phases that have fixed names.
const (
	PhaseSettling = stream.PhaseSettling
	PhaseReading  = stream.PhaseReading
)

// Source is a valid Spec. Each Read starts afresh.
type Source struct {
	spec     Spec
	name     string
	isExport bool
	fold     func() error
	read     func(context.Context, Spec, *stream.Stream) error
}

// New checks that the spec's fields go together. It does no I/O.
func New(spec Spec) (*Source, error) {
	switch {
	case (spec.From == "") == (spec.Exec == ""):
		return nil, errors.New("give one source: either --from or --exec")
	case spec.Settle < 0 || spec.MaxWait < 0:
		return nil, errors.New("--settle and --max-wait cannot be negative")
	case spec.Lines && spec.Column != "":
		return nil, errors.New("give either --lines or --column, not both")
	}
	s := &Source{spec: spec}
	if err := s.choose(); err != nil {
		return nil, err
	}
	if spec.Follow == "" { // no application adds a followed row before its commit
		s.spec.Settle = cmp.Or(spec.Settle, DefaultSettle)
	}
	s.spec.MaxWait = cmp.Or(spec.MaxWait, DefaultMaxWait)
	return s, nil
}

type kind int

const (
	textKind kind = iota
	sqlKind
	redisKind
)

// choose picks the reader and the name, and checks the options that go with them.
func (s *Source) choose() (err error) {
	scheme, _, isURL := strings.Cut(s.spec.From, "://")
	k := textKind
	switch {
	case s.spec.Exec != "":
		s.name, s.read = commandName(s.spec.Exec), readCommand
	case s.spec.From == "-":
		s.name, s.read, s.isExport = "standard input", readStdin, true
	case !isURL && connectionString.MatchString(s.spec.From): // an error would show it as a path
		return errors.New("--from looks like a connection string: write it as a postgres://, mysql:// or redis:// URL, or start a path with ./")
	case !isURL:
		s.name, s.read, s.isExport = s.spec.From, readFile, true
	case scheme == "postgres" || scheme == "postgresql":
		k, s.read = sqlKind, readPostgres
	case scheme == "mysql" || scheme == "mariadb":
		k, s.read = sqlKind, readMySQL
		err = sql.CheckMySQLURL(s.spec.From)
	case scheme == "redis" || scheme == "rediss":
		k, s.read = redisKind, readRedis
		_, err = redisOptions(s.spec.From)
	default:
		return errors.New("--from takes a path, -, or a postgres://, mysql:// or redis:// URL; fetch anything else with --exec")
	}
	if isURL {
		var urlErr error
		s.name, urlErr = publicURL(s.spec.From)
		err = cmp.Or(urlErr, err)
	}
	return cmp.Or(err, s.spec.checkOptions(k))
}

func (spec Spec) checkOptions(k kind) error {
	switch {
	case k != sqlKind && spec.Follow != "":
		return errors.New("--follow needs --from with a postgres:// or mysql:// URL")
	case spec.Follow != "" && (spec.Query+spec.Column != "" || spec.IsCurrent):
		return errors.New("follow reads a whole column from the primary, so it takes no query, column or source-is-current")
	case k == sqlKind && spec.Follow == "" && strings.TrimSpace(spec.Query) == "":
		return errors.New("a database needs --query, such as 'SELECT id FROM orders'")
	case k != sqlKind && spec.Query != "":
		return errors.New("--query needs --from with a postgres:// or mysql:// URL")
	case k != redisKind && spec.Match+spec.StripPrefix+spec.Set != "":
		return errors.New("--match, --strip-prefix and --set need --from with a redis:// URL")
	case k == redisKind && spec.Column != "":
		return errors.New("--column does not apply to Redis: choose keys with --match or --set")
	case k != textKind && spec.Lines:
		return errors.New("--lines applies only to a file, standard input or --exec")
	}
	return nil
}

func (spec Spec) textOptions() text.Options {
	return text.Options{Name: spec.From, Column: spec.Column, Lines: spec.Lines}
}

func (spec Spec) sqlSpec() sql.Spec {
	return sql.Spec{
		URL: spec.From, Query: spec.Query, Column: spec.Column,
		IsCurrent: spec.IsCurrent, IsFollowed: spec.Follow != "", Settle: spec.Settle, MaxWait: spec.MaxWait,
	}
}

func readPostgres(ctx context.Context, spec Spec, out *stream.Stream) error {
	return sql.ReadPostgres(ctx, spec.sqlSpec(), out)
}

func readMySQL(ctx context.Context, spec Spec, out *stream.Stream) error {
	return sql.ReadMySQL(ctx, spec.sqlSpec(), out)
}

// WithFolder returns a source whose Read calls fold if the keys' column ignores letter case, accents
// or trailing spaces. That comes before the first item, and before the wait for writes in flight.
func (s *Source) WithFolder(fold func() error) *Source {
	folding := *s
	folding.fold = fold
	return &folding
}

// WithQuery returns a followed source that reads its column with that query.
func (s *Source) WithQuery(query string) *Source {
	scanning := *s
	scanning.spec.Query = query
	return &scanning
}

// Try reads as far as the first batch, without settling, to see whether the source works.
func (s *Source) Try(ctx context.Context) error {
	errEnough := errors.New("a batch has arrived")
	hasty := *s
	hasty.spec.Settle = 0
	_, err := hasty.Read(ctx, func([][]byte) error { return errEnough }, nil)
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// String names the source. It holds no password.
func (s *Source) String() string { return s.name }

// Predates reports whether the source was exported before the job began and has
// not been declared current, so that it may lack the filter's recent adds.
func (s *Source) Predates() bool { return s.isExport && !s.spec.IsCurrent }

// Read sends every item to sink, in batches that are valid only during the call.
// Call it after the rebuild has begun: a live source first waits for the writes
// in flight. After an error, the items sent so far are not the whole source.
//
// sink and progress, which may be nil, run on the caller's goroutine. progress is
// called when the phase changes and after each batch.
func (s *Source) Read(ctx context.Context, sink func(items [][]byte) error, progress func(Progress)) (Summary, error) {
	return s.ReadWithForms(ctx, func(items [][]byte, _ []int) error { return sink(items) }, progress)
}

// ReadWithForms is Read for a sink that must know which items stand for one key.
func (s *Source) ReadWithForms(ctx context.Context, sink stream.Sink, progress func(Progress)) (Summary, error) {
	out := stream.New(ctx, sink, progress)
	out.Folder = s.fold
	err := s.read(ctx, s.spec, out)
	if err == nil {
		err = out.Flush()
	}
	switch {
	case err == nil:
		return out.Summary, nil
	case ctx.Err() != nil:
		return out.Summary, context.Cause(ctx)
	case out.Err != nil:
		return out.Summary, out.Err
	}
	return out.Summary, fmt.Errorf("%s: %w", s, err)
}
