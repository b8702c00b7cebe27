package schedule

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/source"
	"github.com/weir/weir/source/feed"
)

var errSuperseded = errors.New("another member of the group has declared a different source for the key")

// localJob is a rebuild in this process.
type localJob struct {
	*runner
	id    rebuild.ID
	began chan<- error
	// unlessSince is set for a rebuild that is due, which another member of a group may have done.
	unlessSince int64
}

func newLocalJob(r *runner, began chan<- error, unlessSince int64) localJob {
	return localJob{r, rebuild.ID{Key: r.Key, Kind: r.Kind, Name: "config-" + rand.Text()[:12]}, began, unlessSince}
}

func (j localJob) Begin(_ context.Context, digest string) error {
	options := j.Options
	options.UnlessSince, options.Source = j.unlessSince, digest
	err := j.Jobs.Begin(j.id, options, j.Defaults(j.Kind))
	// A change of source ends the rebuilds that are running, but not one that begins just after.
	if err == nil && j.look().superseded {
		err = errors.Join(errSuperseded, j.Jobs.Abort(j.id, errSuperseded))
	}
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

func (j localJob) Fold(context.Context) error { return j.Jobs.Fold(j.id) }

func (j localJob) KeepAlive(ctx context.Context) error { return j.Add(ctx, 0, nil) }

func (j localJob) Commit(_ context.Context, read source.Summary) error {
	return j.commit(read, j.Force)
}

func (j localJob) commit(read source.Summary, force bool) error {
	return j.Jobs.Commit(j.id, uint64(read.Items), rebuild.CommitOptions{Force: force, Forms: uint64(read.ExtraForms)})
}

func (j localJob) Abort(_ context.Context, cause error) error { return j.Jobs.Abort(j.id, cause) }
