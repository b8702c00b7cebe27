package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/fold"
	"github.com/weir/weir/internal/murmur"
)

// spoolEvery is how often the journal is moved to disk. That bounds its memory
// to 16 MB at ten million adds a second.
const spoolEvery = 100 * time.Millisecond

// A job serves requests on their callers' goroutines. A goroutine of its own
// spools the journal, builds the filter, and alone decides how the job ends.
type job struct {
	ID
	jobs    *Jobs
	options Options
	rebuild filter.Rebuild
	began   time.Time

	// These describe the old filter when the job began.
	oldUnbuilt   bool
	oldBlank     bool // it is unbuilt and has no last rebuild, so even an empty source loses nothing
	oldItems     uint64
	oldSource    string
	oldErrorRate float64

	ctx      context.Context
	cancel   context.CancelCauseFunc
	accepted chan struct{} // closed by the Commit that is not refused
	done     chan struct{}
	err      error // set before done closes

	mu        sync.Mutex
	source    spool       // the job's own goroutine takes it over once accepted
	folding   *fold.Batch // makes the source's keys, if the new filter folds
	requested time.Time   // when the latest request came
	refusal   error       // of the latest Commit
	lacked    lacked      // taken over with the source
	forms     uint64      // how many of the source's items are further forms of a key

	carried        spool  // the journal's adds so far
	trimmed        uint64 // how many of those the journal has been told to free
	missed, stored uint64 // as in filter.Rebuilt

	received, built atomic.Uint64 // for Status
}

func (js *Jobs) begin(id ID, options Options, defaults filter.Settings) (*job, error) {
	if followed, is := js.keyspace.Following().Keys()[id.Key]; is && followed.Source != options.Source {
		return nil, filter.ErrFollowed
	}
	if err := js.checkOptions(id.Key, options, defaults); err != nil {
		return nil, err
	}
	j := &job{
		ID: id, jobs: js, options: options, began: time.Now(), requested: time.Now(),
		accepted: make(chan struct{}), done: make(chan struct{}),
		source: spool{open: js.keyspace.Spool}, carried: spool{open: js.keyspace.Spool},
	}
	var result filter.Result
	entry := filter.Entry{Mutations: []filter.Mutation{js.beginMutation(id, options, defaults)}}
	err := js.keyspace.Commit(&entry, func(tx *filter.Tx) {
		result = tx.Next()
		if result.Err == nil {
			f := tx.At(id.Key)
			if f.WillFold() {
				j.folding = new(fold.Batch)
			}
			last, isRebuilt := f.Rebuilt()
			j.oldUnbuilt, j.oldItems = f.State() == filter.Unbuilt, f.Count()
			j.oldBlank, j.oldSource, j.oldErrorRate = j.oldUnbuilt && !isRebuilt, last.Source, f.EstimatedErrorRate()
		}
	})
	err = cmp.Or(err, result.Err)
	if errors.Is(err, filter.ErrClaimed) || errors.Is(err, filter.ErrRebuilt) {
		return nil, fmt.Errorf("%w: %w", ErrBusy, err)
	} else if err != nil {
		return nil, err
	}
	j.rebuild = filter.Rebuild{Key: id.Key, Began: uint64(result.N)}
	j.ctx, j.cancel = context.WithCancelCause(js.ctx)
	js.logger.Info("rebuild began", "db", id.Key.DB, "key", id.Key.Name, "job", id.Name)
	return j, nil
}

// checkOptions refuses, before the source is read, a filter that could never be built.
func (js *Jobs) checkOptions(key filter.Key, options Options, settings filter.Settings) error {
	js.keyspace.Read(func(v filter.View) {
		if f := v.At(key); f != nil {
			settings = f.Settings()
		}
	})
	settings = options.Apply(settings)
	settings.Capacity = max(options.Capacity, leastCapacity)
	size, err := settings.Size()
	if err == nil && size > uint64(js.keyspace.MaxMemory()) {
		return errNoRoom(settings)
	}
	return err
}

func (j *job) beginAgain(id ID, options Options) error {
	switch {
	case id.Name != j.Name:
		return fmt.Errorf("%w: the key has job %q; wait for it, or ABORT it", ErrBusy, j.Name)
	case j.committing():
		return fmt.Errorf("%w: job %q is being committed", ErrBusy, j.Name)
	case options != j.options:
		return fmt.Errorf("%w: job %q was begun with other options; ABORT it first", ErrBusy, j.Name)
	}
	_, err := j.add(0, nil)
	return err
}

func (j *job) committing() bool {
	select {
	case <-j.accepted:
		return true
	default:
		return false
	}
}

// request runs serve under the job's lock, unless the job is ending.
func (j *job) request(serve func() error) error {
	j.mu.Lock()
	var err error
	j.requested = time.Now()
	if j.ctx.Err() == nil || j.committing() {
		err = serve()
	}
	ending := j.ctx.Err() != nil && !j.committing()
	j.mu.Unlock()
	if ending {
		return j.wait()
	}
	return err
}

func (j *job) add(offset uint64, items [][]byte) (received uint64, err error) {
	err = j.request(func() error {
		received = j.received.Load()
		switch {
		case len(items) == 0:
		case j.committing():
			return fmt.Errorf("job %q is being committed, and takes no more items", j.Name)
		case offset > received:
			return fmt.Errorf("a batch is missing: the offset is %d, but %d items have arrived", offset, received)
		default:
			if err := j.spoolItems(offset, items); err != nil {
				j.cancel(err)
			}
			received = j.source.len()
			j.received.Store(received)
		}
		return nil
	})
	return received, err
}

func (j *job) startFolding() error {
	switch {
	case j.folding != nil:
		return nil
	case j.received.Load() > 0 || j.committing():
		return fmt.Errorf("job %q can begin to fold only before its first item", j.Name)
	}
	if _, err := j.do(&filter.FoldRebuild{Rebuild: j.rebuild}); err != nil {
		return err
	}
	j.folding = new(fold.Batch)
	return nil
}

func (j *job) keysOf(items [][]byte) [][]byte {
	if j.folding == nil {
		return items
	}
	return j.folding.Keys(items)
}

// spoolItems appends the items that are new. The others must be those that came
// before, or they are from a second run that reuses the name of one that died.
func (j *job) spoolItems(offset uint64, items [][]byte) error {
	var buffer, earlier [512]murmur.Hash
	for chunk := range slices.Chunk(items, len(buffer)) {
		hashes := buffer[:len(chunk)]
		murmur.SumAll(hashes, j.keysOf(chunk))
		repeated := min(uint64(len(chunk)), j.source.len()-offset)
		if err := j.source.read(earlier[:repeated], offset); err != nil {
			return err
		}
		if !slices.Equal(hashes[:repeated], earlier[:repeated]) {
			return fmt.Errorf("the items from offset %d differ from those sent before, "+
				"so two runs may be sharing the job's name; begin again", offset)
		}
		if err := j.source.append(hashes[repeated:]); err != nil {
			return err
		}
		j.probe(chunk[repeated:], hashes[repeated:])
		offset += uint64(len(chunk))
	}
	return nil
}

func (j *job) accept(count uint64, options CommitOptions) error {
	return j.request(func() error {
		err := j.check(count, options.Force || j.committing())
		if !j.committing() {
			j.refusal = err
			if err == nil {
				j.forms = options.Forms
				close(j.accepted)
			}
		}
		return err
	})
}

// ErrShrunk means that a source is so small that it may be incomplete.
var ErrShrunk = errors.New("refusing to shrink the filter without FORCE")

func (j *job) check(count uint64, force bool) error {
	switch received := j.received.Load(); {
	case count != received:
		return fmt.Errorf("the count is %d, but %d items have arrived", count, received)
	case force:
		return nil
	case !j.oldBlank && (count == 0 || 2*count < j.oldItems):
		return fmt.Errorf("%w: the source has %d items, and the old filter %d", ErrShrunk, count, j.oldItems)
	}
	return j.checkRelated(count)
}

// fail ends the job, and returns nil if it had got too far for that.
func (j *job) fail(cause error) error {
	j.cancel(cause)
	return j.wait()
}

func (j *job) wait() error {
	<-j.done
	if j.err != nil {
		return errFailed(j.ID, j.err)
	}
	return nil
}

func (j *job) run() {
	err := j.awaitCommit()
	if err == nil {
		err = j.build()
	}
	j.cancel(err)
	j.mu.Lock()
	j.source.close()
	if j.refusal != nil && (errors.Is(err, errAborted) || errors.Is(err, errIdle)) {
		err = fmt.Errorf("%w, after COMMIT was refused: %w", err, j.refusal)
	}
	j.mu.Unlock()
	j.carried.close()
	if err != nil {
		_, err := j.jobs.keyspace.Do(&filter.EndRebuild{Rebuild: j.rebuild})
		if err != nil && !j.jobs.inGroup() { // in a group, Sweep tries again
			j.jobs.logger.Error("cannot free a rebuild's journal until the next rebuild or restart", "key", j.Key.Name, "error", err)
		}
	}
	j.err = err
	j.jobs.finish(j)
	close(j.done)
}

// awaitCommit keeps the journal short until a Commit is accepted, and ends a job that is left idle.
func (j *job) awaitCommit() error {
	ticker := time.NewTicker(spoolEvery)
	defer ticker.Stop()
	for {
		select {
		case <-j.accepted:
			return nil
		case <-j.ctx.Done():
		case <-ticker.C:
			j.mu.Lock()
			if time.Since(j.requested) >= IdleLimit && !j.committing() {
				j.cancel(errIdle)
			}
			j.mu.Unlock()
		}
		if err := j.spoolJournal(); err != nil {
			return err
		}
	}
}
