package protocol

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/protocol/resp"
)

// Rebuilds runs rebuild jobs.
type Rebuilds = *rebuild.Jobs

func rebuildCommands() []*command {
	const synopsis = ".REBUILD key <BEGIN job [ERROR error-rate] [CAPACITY capacity]|ADD job offset item...|" +
		"COMMIT job count [FORCE]|ABORT job|KEEPALIVE job|STATUS|RUN>"
	bloom := &command{
		usage:   "BF" + synopsis,
		summary: "Replaces a Bloom filter with one that holds the items sent, and every item added since BEGIN.",
	}
	cuckoo := &command{usage: "CF" + synopsis, summary: "Rebuilds a cuckoo filter, as BF.REBUILD does a Bloom filter."}
	bloom.alone, cuckoo.alone = rebuilding(bloom, filter.Bloom), rebuilding(cuckoo, filter.Cuckoo)
	return []*command{bloom, cuckoo}
}

// A rebuildAction is named by the third word. Rest is the words after the job's name.
type rebuildAction struct {
	name                  string
	leastWords, mostWords int
	role                  role
	run                   func(c *client, id rebuild.ID, rest options) error
}

func rebuilding(cmd *command, kind filter.Kind) func(*client, [][]byte) error {
	actions := []rebuildAction{
		{"add", 6, math.MaxInt, writer, addToRebuild},
		{"begin", 4, 8, writer, beginRebuild},
		{"commit", 5, 6, writer, commitRebuild},
		{"abort", 4, 4, writer, abortRebuild},
		{"keepalive", 4, 4, writer, keepRebuildAlive},
		{"status", 3, 3, reader, rebuildStatus},
		{"run", 3, 3, writer, runRebuild},
	}
	return func(c *client, args [][]byte) error {
		i := slices.IndexFunc(actions, func(action rebuildAction) bool { return is(args[2], action.name) })
		switch {
		case i < 0:
			return replyErrorf("ERR unknown subcommand '%.128s'. Try BEGIN, ADD, COMMIT, ABORT, KEEPALIVE, STATUS or RUN.", args[2])
		case len(args) < actions[i].leastWords || len(args) > actions[i].mostWords:
			return errArity(cmd.name + "|" + actions[i].name)
		case c.role < actions[i].role:
			return c.errForbidden(cmd)
		case len(args[1]) > maxKeySize:
			return errKeySize
		}
		id, rest := rebuild.ID{Key: c.key(args[1]), Kind: kind}, args[3:]
		if len(rest) > 0 {
			id.Name, rest = string(rest[0]), rest[1:]
		}
		err := actions[i].run(c, id, rest)
		if errors.Is(err, filter.ErrNoMemory) {
			return replyError("OOM " + err.Error()) // keep the sizes that it gives
		}
		return err
	}
}

func beginRebuild(c *client, id rebuild.ID, rest options) (err error) {
	var asked rebuild.Options
	for value := []byte(nil); err == nil && len(rest) > 0; {
		switch {
		case rest.valued("error", &value):
			err = parseErrorRate(&asked.ErrorRate, value, errBadRate, errRateRange)
		case rest.valued("capacity", &value):
			err = parseIn(&asked.Capacity, value, bloomCapacities, "ERR bad capacity", "ERR capacity must be in the range %s")
		default:
			err = errSyntax
		}
	}
	if err != nil {
		return err
	}
	c.flush()
	return c.okUnless(c.server.Rebuilds.Begin(id, asked, c.server.NewSettings(id.Kind)))
}

func parseItemCount(arg []byte) (n uint64, err error) {
	err = parseIn(&n, arg, interval{0, math.MaxInt64}, errNotInteger, errNotInteger)
	return n, err
}

func addToRebuild(c *client, id rebuild.ID, rest options) error {
	offset, err := parseItemCount(rest[0])
	if err != nil {
		return err
	}
	received, err := c.server.Rebuilds.Add(id, offset, rest[1:])
	return replyCount(c, filter.Result{N: int64(received), Err: err})
}

func keepRebuildAlive(c *client, id rebuild.ID, _ options) error {
	_, err := c.server.Rebuilds.Add(id, 0, nil)
	return c.okUnless(err)
}

func commitRebuild(c *client, id rebuild.ID, rest options) error {
	count, err := parseItemCount(rest[0])
	if err != nil {
		return err
	}
	rest = rest[1:]
	force := rest.flag("force")
	if len(rest) > 0 {
		return errSyntax
	}
	c.flush()
	return c.okUnless(c.server.Rebuilds.Commit(id, count, force))
}

func abortRebuild(c *client, id rebuild.ID, _ options) error {
	c.flush()
	_ = c.confirm() // to know of another member's job; this node's own can end regardless
	return c.okUnless(c.server.Rebuilds.Abort(id, nil))
}

func runRebuild(c *client, id rebuild.ID, _ options) error {
	c.flush()
	return c.okUnless(c.server.Rebuilds.Run(id.Key, id.Kind))
}

func rebuildStatus(c *client, id rebuild.ID, _ options) error {
	if err := c.confirm(); err != nil {
		return err
	}
	status, err := c.server.Rebuilds.Inspect(id.Key, id.Kind)
	if err != nil {
		return err
	}
	var elapsed int64
	if status.Running {
		elapsed = time.Since(status.Began).Milliseconds()
	}
	state, errorRate, addedTo, last := "missing", 0.0, 0, filter.Rebuilt{}
	c.server.Keyspace.Read(func(v filter.View) {
		if f := v.At(id.Key); f != nil {
			state, errorRate = f.State().String(), cmp.Or(f.Settings().ErrorRate, f.EstimatedErrorRate())
			if last, _ = f.Rebuilt(); f.MayOutdateExports() {
				addedTo = 1
			}
		}
	})
	c.out.Fields(
		resp.Field{Name: "state", Value: status.State()},
		resp.Field{Name: "job", Value: status.Job},
		resp.Field{Name: "items", Value: status.Items},
		resp.Field{Name: "built", Value: status.Built},
		resp.Field{Name: "elapsed-ms", Value: elapsed},
		resp.Field{Name: "filter", Value: state},
		resp.Field{Name: "error-rate", Value: errorRate},
		resp.Field{Name: "added-since-rebuild", Value: addedTo},
		resp.Field{Name: "last-items", Value: last.Items},
		resp.Field{Name: "last-time-ms", Value: last.Time},
		resp.Field{Name: "last-duration-ms", Value: last.Millis},
		resp.Field{Name: "last-error", Value: status.LastError},
	)
	return nil
}
