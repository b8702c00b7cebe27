// Package rebuild replaces a filter with one built from a stream of items.
//
// The promise: after a rebuild the filter holds every item of the source and
// every item added since the rebuild began. Readers get the old filter until
// one atomic, durable swap.
//
//  1. Begin logs a [filter.BeginRebuild]. From then on the filter journals its adds.
//  2. Add appends the hashes of the source's items to a spool on disk. The job
//     moves the journal to a second spool as it grows.
//  3. Commit sizes a staged filter, fills it from both spools and stores it.
//     In a group, storing it means sending its bytes through the log.
//  4. It catches up with the journal, and logs a [filter.Install], which adds the rest and swaps.
//
// Jobs live in memory, so a crash ends them. In a group, [Jobs.Sweep] then frees
// what they leave. On a lone server, after step 1 or 2 it leaves the old
// filter, which has taken every add too, and recovery drops the journal; a key
// that step 1 created stays unbuilt and keeps it. Spools have no names, and go
// with the process. After step 3 recovery also frees the staged filter. After
// step 4 it leaves the new filter, which remembers the job that made it.
package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/yield"
)

// docs/rebuilding.md states these.
const (
	// IdleLimit is how long a job lasts without a request.
	IdleLimit   = 15 * time.Minute
	maxJobs     = 64
	maxNameSize = 128
	maxOutcomes = 1024
)

var (
	// ErrBusy means that the key has a job, or the server has too many.
	ErrBusy = errors.New("cannot begin a rebuild now")

	errAborted  = errors.New("it was aborted")
	errStopping = errors.New("the server is stopping")
	errIdle     = fmt.Errorf("it expired after %v without a request", IdleLimit)
)

// ID names a job, and the kind of filter that the caller takes its key for.
type ID struct {
	Key  filter.Key
	Kind filter.Kind
	Name string
}

// Options change the new filter. Zero keeps the old error rate, or sets no least capacity.
type Options struct {
	ErrorRate float64
	Capacity  uint64
	// Fold turns folding on. A filter that folds goes on folding without it.
	Fold bool
	// UnlessSince makes the members of a group agree that a rebuild is due. See [filter.ClaimRebuild].
	UnlessSince int64
	// Source is a digest of what the job reads, as "place/selection". It may be empty.
	Source string
}

// Apply returns settings with the error rate and the folding asked for. The capacity waits for the items.
func (o Options) Apply(settings filter.Settings) filter.Settings {
	settings.ErrorRate = cmp.Or(o.ErrorRate, settings.ErrorRate)
	settings.Fold = settings.Fold || o.Fold
	return settings
}

// Jobs runs a keyspace's rebuilds, one at a time for each key. It is safe for concurrent use.
type Jobs struct {
	// Pace waits for a group's slower members, before each piece of a new filter is sent. Set it before the first job.
	Pace func()

	keyspace *filter.Keyspace
	logger   *slog.Logger
	salt     func() uint64
	yielder  *yield.Yielder

	opening sync.Mutex      // makes Begin atomic
	ctx     context.Context // ends at Close
	stop    context.CancelCauseFunc
	workers sync.WaitGroup

	mu       sync.Mutex // never held while using the keyspace
	running  map[filter.Key]*job
	outcomes map[filter.Key]outcome
	sources  map[filter.Key]func(filter.Kind) error
	notes    map[filter.Key]Note
}

// New returns a keyspace's jobs. Salt draws each new filter's salt.
func New(keyspace *filter.Keyspace, logger *slog.Logger, salt func() uint64) *Jobs {
	js := &Jobs{
		keyspace: keyspace, logger: logger, salt: salt, yielder: new(yield.Yielder),
		Pace:     func() {},
		running:  map[filter.Key]*job{},
		outcomes: map[filter.Key]outcome{},
		sources:  map[filter.Key]func(filter.Kind) error{},
		notes:    map[filter.Key]Note{},
	}
	js.ctx, js.stop = context.WithCancelCause(context.Background())
	return js
}

// Close ends every job, and refuses new ones.
func (js *Jobs) Close() {
	js.opening.Lock()
	defer js.opening.Unlock()
	js.stop(errStopping)
	js.workers.Wait()
	js.yielder.Close()
}

// Begin starts a job, unless it is open already. A missing key becomes an
// unbuilt filter with the defaults and the error rate asked for.
func (js *Jobs) Begin(id ID, options Options, defaults filter.Settings) error {
	if len(id.Name) == 0 || len(id.Name) > maxNameSize {
		return fmt.Errorf("a job's name takes from 1 to %d bytes", maxNameSize)
	}
	if len(options.Source) > maxNameSize {
		return fmt.Errorf("a source's digest takes up to %d bytes", maxNameSize)
	}
	js.opening.Lock()
	defer js.opening.Unlock()
	j, err := js.current(id.Key, id.Kind)
	switch {
	case err != nil:
		return err
	case j != nil:
		return j.beginAgain(id, options)
	case js.ctx.Err() != nil:
		return errStopping
	case js.count() >= maxJobs:
		return fmt.Errorf("%w: %d are running, which is the limit", ErrBusy, maxJobs)
	}
	j, err = js.begin(id, options, defaults)
	if err != nil {
		return err
	}
	js.mu.Lock()
	defer js.mu.Unlock()
	js.running[id.Key] = j
	js.workers.Go(j.run)
	return nil
}

// Fold turns folding on in a job that has no items yet. It is for a source that learns how its keys compare only once it is read.
func (js *Jobs) Fold(id ID) error {
	j, err := js.find(id)
	if err != nil {
		return err
	}
	return j.request(j.startFolding)
}

// Add takes the source's items from offset on, and returns how many have
// arrived. Without items, it only keeps the job from expiring.
func (js *Jobs) Add(id ID, offset uint64, items [][]byte) (uint64, error) {
	j, err := js.find(id)
	if err != nil {
		return 0, err
	}
	defer js.yield()
	return j.add(offset, items)
}

// CommitOptions say how to judge the items that have arrived.
type CommitOptions struct {
	// Force accepts a source that looks too small, or like the wrong one.
	Force bool
	// Forms is how many of the items are further forms of a key, which its writer would not have added.
	Forms uint64
}

// Commit returns once the new filter is durable and in place. A refusal leaves the job open.
func (js *Jobs) Commit(id ID, count uint64, options CommitOptions) error {
	j, err := js.find(id)
	if err != nil {
		if errors.Is(err, errNoJob) && js.committed(id, count) {
			return nil
		}
		return err
	}
	if err := j.accept(count, options); err != nil {
		return err
	}
	return j.wait()
}

// Abort ends a job if it is open, even one that is committing. The cause may be nil.
func (js *Jobs) Abort(id ID, cause error) error {
	j, err := js.current(id.Key, id.Kind)
	claim, elsewhere := js.elsewhere(id.Key)
	switch {
	case err == nil && elsewhere && claim.Job == id.Name:
		_, err = js.keyspace.Do(&filter.EndRebuild{Rebuild: claim.Rebuild})
		return err
	case err == nil && elsewhere:
		return errOtherJob(claim.Job, id)
	case j == nil:
		return err
	case j.Name != id.Name:
		return errOtherJob(j.Name, id)
	case cause == nil:
		cause = errAborted
	}
	if err := j.fail(cause); err == nil {
		return fmt.Errorf("too late: job %q has been committed", id.Name)
	}
	return nil
}

func errOtherJob(name string, id ID) error {
	return fmt.Errorf("the key's job is %q, not %q", name, id.Name)
}

// SetSource gives a key the function that Run calls. Nil takes it away.
func (js *Jobs) SetSource(key filter.Key, start func(filter.Kind) error) {
	js.mu.Lock()
	defer js.mu.Unlock()
	js.sources[key] = start
	if start == nil {
		delete(js.sources, key)
	}
}

// Run starts a rebuild from the key's source.
func (js *Jobs) Run(key filter.Key, kind filter.Kind) error {
	if _, err := js.current(key, kind); err != nil {
		return err
	}
	js.mu.Lock()
	start := js.sources[key]
	js.mu.Unlock()
	if start == nil {
		return js.Request(key)
	}
	return start(kind)
}

// Request asks for a rebuild from whichever member of the group declares the key.
func (js *Jobs) Request(key filter.Key) error {
	if js.keyspace.Level() < filter.SecondLevel {
		return fmt.Errorf("%w; until every member is upgraded, send RUN to one that has the file", filter.ErrUndeclared)
	}
	if claim, elsewhere := js.elsewhere(key); elsewhere {
		return fmt.Errorf("%w: the key has job %q", ErrBusy, claim.Job)
	}
	_, err := js.keyspace.Do(&filter.RequestRebuild{Key: key})
	return err
}

// current returns the key's job, if any, after ending one whose filter has gone.
func (js *Jobs) current(key filter.Key, kind filter.Kind) (_ *job, err error) {
	js.mu.Lock()
	j := js.running[key]
	js.mu.Unlock()
	var gone error
	js.keyspace.Read(func(v filter.View) {
		if f := v.At(key); f != nil {
			err = f.Check(kind)
		}
		if j != nil {
			_, gone = v.Rebuilding(j.rebuild)
		}
	})
	if gone != nil {
		_ = j.fail(gone) // its outcome is remembered
	}
	if gone != nil || err != nil {
		return nil, err
	}
	return j, nil
}

var errNoJob = errors.New("no such job")

// find returns an open job, or what is known of why it is not open.
func (js *Jobs) find(id ID) (*job, error) {
	j, err := js.current(id.Key, id.Kind)
	if j != nil && j.Name == id.Name {
		return j, nil
	}
	if last := js.lastOutcome(id.Key); last.ID == id && last.err != nil {
		return nil, errFailed(id, last.err)
	}
	if err != nil {
		return nil, err
	}
	if claim, elsewhere := js.elsewhere(id.Key); elsewhere && claim.Job == id.Name {
		return nil, errElsewhere(claim)
	}
	return nil, fmt.Errorf("%w: %.128q has ended, was never begun, or was lost in a restart", errNoJob, id.Name)
}

func errFailed(id ID, cause error) error { return fmt.Errorf("job %q failed: %w", id.Name, cause) }

// committed recognises a repeated Commit.
func (js *Jobs) committed(id ID, count uint64) (found bool) {
	if last := js.lastOutcome(id.Key); last.ID == id {
		return last.err == nil && last.items == count
	}
	js.keyspace.Read(func(v filter.View) {
		if f := v.At(id.Key); f != nil {
			rebuilt, _ := f.Rebuilt()
			found = id.Name != "" && rebuilt.Job == id.Name && rebuilt.Items == count
		}
	})
	return found
}

func (js *Jobs) count() int {
	js.mu.Lock()
	defer js.mu.Unlock()
	return len(js.running)
}

// yield lets clients run, if jobs could be taking every core.
func (js *Jobs) yield() { js.yielder.YieldIfCrowded(js.count()) }
