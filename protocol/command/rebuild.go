package command

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
	"github.com/weir/weir/protocol/resp"
)

func rebuildCommands() []*Command {
	const synopsis = ".REBUILD key <BEGIN job [ERROR error-rate] [CAPACITY capacity] [FOLD] [SOURCE digest]|FOLD job|ADD job offset item...|" +
		"COMMIT job count [FORCE] [FORMS count]|ABORT job [REASON text]|KEEPALIVE job|STATUS|RUN>"
	bloom := &Command{
		Usage:   "BF" + synopsis,
		Summary: "[Replaces](rebuilding.md) a Bloom filter with one that holds the items sent, and every item added since BEGIN.",
	}
	cuckoo := &Command{Usage: "CF" + synopsis, Summary: "Rebuilds a cuckoo filter, as BF.REBUILD does a Bloom filter."}
	bloom.Alone, cuckoo.Alone = rebuilding(bloom, filter.Bloom), rebuilding(cuckoo, filter.Cuckoo)
	return []*Command{bloom, cuckoo}
}

// A rebuildAction is named by the third word. Rest is the words after the job's name.
type rebuildAction struct {
	name                  string
	leastWords, mostWords int
	needs                 Role
	run                   func(s *Session, id rebuild.ID, rest Words) error
}

func rebuilding(cmd *Command, kind filter.Kind) func(*Session, [][]byte) error {
	actions := []rebuildAction{
		{"add", 6, math.MaxInt, Writer, addToRebuild},
		{"begin", 4, 11, Writer, beginRebuild},
		{"fold", 4, 4, Writer, foldRebuild},
		{"commit", 5, 8, Writer, commitRebuild},
		{"abort", 4, 6, Writer, abortRebuild},
		{"keepalive", 4, 4, Writer, keepRebuildAlive},
		{"status", 3, 3, Reader, rebuildStatus},
		{"run", 3, 3, Writer, runRebuild},
	}
	return func(s *Session, args [][]byte) error {
		i := slices.IndexFunc(actions, func(action rebuildAction) bool { return Is(args[2], action.name) })
		switch {
		case i < 0:
			return Errorf("ERR unknown subcommand '%.128s'. Try BEGIN, FOLD, ADD, COMMIT, ABORT, KEEPALIVE, STATUS or RUN.", args[2])
		case len(args) < actions[i].leastWords || len(args) > actions[i].mostWords:
			return errArity(cmd.Name + "|" + actions[i].name)
		case s.Role < actions[i].needs:
			return s.errForbidden(cmd)
		case len(args[1]) > MaxKeySize:
			return errKeySize
		}
		id, rest := rebuild.ID{Key: s.Key(args[1]), Kind: kind}, args[3:]
		if len(rest) > 0 {
			id.Name, rest = string(rest[0]), rest[1:]
		}
		err := actions[i].run(s, id, rest)
		if errors.Is(err, filter.ErrNoMemory) {
			return Error("OOM " + err.Error()) // keep the sizes that it gives
		}
		return err
	}
}

func beginRebuild(s *Session, id rebuild.ID, rest Words) (err error) {
	var asked rebuild.Options
	for value := []byte(nil); err == nil && len(rest) > 0; {
		switch {
		case rest.Valued("error", &value):
			err = parseErrorRate(&asked.ErrorRate, value, errBadRate, errRateRange)
		case rest.Valued("capacity", &value):
			err = ParseIn(&asked.Capacity, value, bloomCapacities, "ERR bad capacity", "ERR capacity must be in the range %s")
		case rest.Flag("fold"):
			asked.Fold = true
		case rest.Valued("source", &value):
			asked.Source = string(value)
		default:
			err = ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	s.Connection.Flush()
	return s.OKUnless(s.env.Rebuilds.Begin(id, asked, s.env.NewSettings(id.Kind)))
}

func foldRebuild(s *Session, id rebuild.ID, _ Words) error {
	s.Connection.Flush()
	return s.OKUnless(s.env.Rebuilds.Fold(id))
}

func parseItemCount(arg []byte) (n uint64, err error) {
	err = ParseIn(&n, arg, Interval{0, math.MaxInt64}, errNotInteger, errNotInteger)
	return n, err
}

func addToRebuild(s *Session, id rebuild.ID, rest Words) error {
	offset, err := parseItemCount(rest[0])
	if err != nil {
		return err
	}
	received, err := s.env.Rebuilds.Add(id, offset, rest[1:])
	return replyCount(s, filter.Result{N: int64(received), Err: err})
}

func keepRebuildAlive(s *Session, id rebuild.ID, _ Words) error {
	_, err := s.env.Rebuilds.Add(id, 0, nil)
	return s.OKUnless(err)
}

func commitRebuild(s *Session, id rebuild.ID, rest Words) error {
	count, err := parseItemCount(rest[0])
	rest = rest[1:]
	var asked rebuild.CommitOptions
	for value := []byte(nil); err == nil && len(rest) > 0; {
		switch {
		case rest.Flag("force"):
			asked.Force = true
		case rest.Valued("forms", &value):
			asked.Forms, err = parseItemCount(value)
		default:
			err = ErrSyntax
		}
	}
	if err != nil {
		return err
	}
	s.Connection.Flush()
	return s.OKUnless(s.env.Rebuilds.Commit(id, count, asked))
}

func abortRebuild(s *Session, id rebuild.ID, rest Words) error {
	var cause error
	var reason []byte
	if rest.Valued("reason", &reason) {
		cause = fmt.Errorf("its client gave up: %.1024s", reason)
	}
	if len(rest) > 0 {
		return ErrSyntax
	}
	s.Connection.Flush()
	_ = s.Confirm() // to know of another member's job; this node's own can end regardless
	return s.OKUnless(s.env.Rebuilds.Abort(id, cause))
}

func runRebuild(s *Session, id rebuild.ID, _ Words) error {
	s.Connection.Flush()
	return s.OKUnless(s.env.Rebuilds.Run(id.Key, id.Kind))
}

func rebuildStatus(s *Session, id rebuild.ID, _ Words) error {
	if err := s.Confirm(); err != nil {
		return err
	}
	status, err := s.env.Rebuilds.Inspect(id.Key, id.Kind)
	if err != nil {
		return err
	}
	var elapsed int64
	if status.Running {
		elapsed = time.Since(status.Began).Milliseconds()
	}
	state, errorRate, addedTo, folds, last := "missing", 0.0, 0, 0, filter.Rebuilt{}
	s.env.Keyspace.Read(func(v filter.View) {
		if f := v.At(id.Key); f != nil {
			state, errorRate = f.State().String(), cmp.Or(f.Settings().ErrorRate, f.EstimatedErrorRate())
			last, _ = f.Rebuilt()
			if f.Settings().Fold {
				folds = 1
			}
			if f.MayOutdateExports() {
				addedTo = 1
			}
		}
	})
	s.Out.Fields(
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
		resp.Field{Name: "last-missed", Value: last.Missed},
		resp.Field{Name: "fold", Value: folds},
	)
	return nil
}
