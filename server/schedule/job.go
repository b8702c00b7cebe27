package schedule

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/source/feed"
)

// localJob is a rebuild in this process.
type localJob struct {
	*scheduler
	id    rebuild.ID
	began chan<- error
	// unlessSince is set for a rebuild that is due, which another member of a group may have done.
	unlessSince int64
}

func newLocalJob(s *scheduler, began chan<- error, unlessSince int64) localJob {
	return localJob{s, rebuild.ID{Key: s.Key, Kind: s.Kind, Name: "config-" + rand.Text()[:12]}, began, unlessSince}
}

func (j localJob) Begin(context.Context) error {
	options := j.Options
	options.UnlessSince = j.unlessSince
	err := j.Jobs.Begin(j.id, options, j.Defaults(j.Kind))
	if err != nil && !errors.Is(err, rebuild.ErrBusy) && !filter.Unreachable(err) {
		j.Jobs.NoteFailure(j.id, err)
	}
	j.began <- err
	return err
}

func (j localJob) Inspect(context.Context) (old feed.Filter, _ error) {
	j.Keyspace.Read(func(v filter.View) {
		if f := v.At(j.Key); f != nil {
			old = feed.Filter{Unbuilt: f.State() == filter.Unbuilt, AddedTo: f.MayOutdateExports()}
		}
	})
	return old, nil
}

func (j localJob) Add(_ context.Context, offset uint64, items [][]byte) error {
	_, err := j.Jobs.Add(j.id, offset, items)
	return err
}

func (j localJob) KeepAlive(ctx context.Context) error { return j.Add(ctx, 0, nil) }

func (j localJob) Commit(_ context.Context, count uint64) error {
	return j.Jobs.Commit(j.id, count, j.Force)
}

func (j localJob) Abort(_ context.Context, cause error) error { return j.Jobs.Abort(j.id, cause) }
