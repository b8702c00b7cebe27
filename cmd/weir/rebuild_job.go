package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/source"
	"github.com/weir/weir/source/feed"
)

// remoteJob is a rebuild on a server.
type remoteJob struct {
	client     *redis.Client
	family     string // BF or CF
	key, name  string
	options    []any
	force      bool
	committing func()      // called once all items are sent
	upload     *itemUpload // from the first batch on
}

func newRemoteJob(client *redis.Client, cmd *cli.Command) *remoteJob {
	j := &remoteJob{client: client, family: "BF", key: cmd.Args().First(), name: "cli-" + rand.Text()[:12], force: cmd.Bool("force")}
	if cmd.Bool("cuckoo") {
		j.family = "CF"
	}
	for _, option := range []string{"error", "capacity"} {
		if cmd.IsSet(option) {
			j.options = append(j.options, option, cmd.Value(option))
		}
	}
	if cmd.Bool("fold") {
		j.options = append(j.options, "FOLD")
	}
	return j
}

// command puts BF.REBUILD or CF.REBUILD, and the key, before the words.
func (j *remoteJob) command(words ...any) []any {
	return slices.Concat([]any{j.family + ".REBUILD", j.key}, words)
}

func (j *remoteJob) do(ctx context.Context, words ...any) error {
	return j.client.Do(ctx, j.command(words...)...).Err()
}

func (j *remoteJob) status(ctx context.Context) (map[string]any, error) {
	return rebuildStatus(ctx, j.client, j.family, j.key)
}

func rebuildStatus(ctx context.Context, client *redis.Client, family, key string) (map[string]any, error) {
	reply := redis.NewMapStringInterfaceCmd(ctx, family+".REBUILD", key, "STATUS")
	_ = client.Process(ctx, reply) // the reply holds the error
	return reply.Result()
}

// Begin tries a Bloom filter first, so that an existing cuckoo filter needs no --cuckoo.
func (j *remoteJob) Begin(ctx context.Context, digest string) error {
	ctx = context.WithoutCancel(ctx) // so that an interrupt finds a job to abort
	begin := append([]any{"BEGIN", j.name, "SOURCE", digest}, j.options...)
	if err := j.do(ctx, begin...); !redis.HasErrorPrefix(err, "WRONGTYPE") {
		return err
	}
	if j.family == "CF" {
		return errors.New("the key holds a Bloom filter: drop --cuckoo, or delete the key first")
	}
	j.family = "CF"
	return j.do(ctx, begin...)
}

func (j *remoteJob) Inspect(ctx context.Context) (feed.Filter, error) {
	status, err := j.status(ctx)
	return feed.Filter{Unbuilt: status["filter"] == "unbuilt", AddedTo: status["added-since-rebuild"] != int64(0)}, err
}

func (j *remoteJob) Add(ctx context.Context, offset uint64, items [][]byte) (err error) {
	if j.upload == nil {
		j.upload, err = dialUpload(ctx, j.client.Options(), j.family+".REBUILD", j.key, "ADD", j.name)
		if err != nil {
			return err
		}
	}
	return j.upload.send(ctx, offset, items)
}

func (j *remoteJob) Fold(ctx context.Context) error { return j.do(ctx, "FOLD", j.name) }

func (j *remoteJob) KeepAlive(ctx context.Context) error { return j.do(ctx, "KEEPALIVE", j.name) }

func (j *remoteJob) Commit(ctx context.Context, read source.Summary) error {
	if j.upload != nil {
		if err := j.upload.finish(); err != nil {
			return err
		}
	}
	j.committing()
	commit := []any{"COMMIT", j.name, read.Items, "FORMS", read.ExtraForms}
	if j.force {
		commit = append(commit, "FORCE")
	}
	err := j.do(ctx, commit...)
	if _, answered := errors.AsType[redis.Error](err); err != nil && !answered {
		return fmt.Errorf("COMMIT got no reply, so %s.REBUILD STATUS must tell whether it succeeded: %w", j.family, err)
	}
	return err
}

func (j *remoteJob) Abort(ctx context.Context, cause error) error {
	return j.do(ctx, "ABORT", j.name, "REASON", cause.Error())
}

func (j *remoteJob) close() {
	if j.upload != nil {
		j.upload.close()
	}
}
