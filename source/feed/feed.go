// Package feed takes a rebuild job through its steps, with the items of a source.
//
//	Begin -> Inspect -> Add, Add, ... -> Commit      any failure -> Abort
//
// The job begins before the source is read, so an item is either in the source or
// among the adds that the job keeps. Only a source that was read whole is committed.
package feed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/source"
)

const (
	// keepAliveEvery is far below the time after which the server drops an idle job,
	// so that a slow source soon learns of a job that has ended.
	keepAliveEvery = 10 * time.Second
	abortTimeout   = time.Minute
)

// Job is one rebuild, in this process or on a server. KeepAlive and
// Abort may be called while another of its methods is running.
type Job interface {
	// Begin is given the source's digest.
	Begin(ctx context.Context, digest string) error
	Inspect(context.Context) (Filter, error)
	// Fold makes the new filter fold. It comes before any Add.
	Fold(context.Context) error
	// Add need not have delivered the items when it returns, but must have copied them.
	Add(ctx context.Context, offset uint64, items [][]byte) error
	KeepAlive(context.Context) error
	Commit(context.Context, source.Summary) error
	Abort(ctx context.Context, cause error) error
}

// Filter describes the filter at the job's key.
type Filter struct {
	Unbuilt bool // no rebuild has succeeded, so every lookup answers "maybe"
	AddedTo bool // it has taken adds since its last rebuild
}

// ErrOutdated means that a source may lack items that the filter holds.
var ErrOutdated = errors.New("the key has taken adds since its last rebuild, or was restored, so an earlier export may lack items")

// Run rebuilds a filter from a source. If it fails, or ctx ends, it aborts the job. Progress may be nil.
func Run(ctx context.Context, job Job, from *source.Source, progress func(source.Progress)) (source.Summary, error) {
	if err := job.Begin(ctx, from.Digest()); err != nil {
		return source.Summary{}, err
	}
	summary, err := complete(ctx, job, from, progress)
	if err == nil {
		return summary, nil
	}
	if abortErr := abort(ctx, job, err); abortErr != nil {
		return summary, fmt.Errorf("%w\nthe job could not be aborted: %w", err, abortErr)
	}
	if left, _ := job.Inspect(context.WithoutCancel(ctx)); left.Unbuilt {
		err = fmt.Errorf("%w\nthe key is left unbuilt: every lookup answers 1 until a rebuild succeeds", err)
	}
	return summary, err
}

func complete(ctx context.Context, job Job, from *source.Source, progress func(source.Progress)) (source.Summary, error) {
	if from.Predates() {
		old, err := job.Inspect(ctx)
		if err != nil {
			return source.Summary{}, err
		}
		if old.AddedTo {
			return source.Summary{}, fmt.Errorf("%s: %w. Export after the job begins, with --exec 'COMMAND THAT PRINTS THE KEYS', "+
				"or pass --source-is-current if you know that it has them all", from, ErrOutdated)
		}
	}
	summary, err := read(ctx, job, from, progress)
	if err != nil {
		return summary, err
	}
	return summary, commit(ctx, job, summary)
}

// read passes the source's items to the job, and keeps the job alive while the source is silent.
func read(ctx context.Context, job Job, from *source.Source, progress func(source.Progress)) (source.Summary, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() { cancel(keepAlive(ctx, job)) })
	defer keeper.Wait()
	defer cancel(nil)
	var sent uint64
	from = from.WithFolder(func() error { return job.Fold(ctx) })
	return from.Read(ctx, func(items [][]byte) error {
		offset := sent
		sent += uint64(len(items))
		return job.Add(ctx, offset, items)
	}, progress)
}

func keepAlive(ctx context.Context, job Job) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(keepAliveEvery):
			if err := job.KeepAlive(ctx); err != nil {
				return err
			}
		}
	}
}

// commit waits for the outcome even after ctx ends, as the abort may come too late.
func commit(ctx context.Context, job Job, read source.Summary) error {
	defer context.AfterFunc(ctx, func() { _ = abort(ctx, job, context.Cause(ctx)) })()
	return job.Commit(context.WithoutCancel(ctx), read)
}

func abort(ctx context.Context, job Job, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	return job.Abort(ctx, cause)
}
