package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/cluster/admin"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
)

func clusterCommand() *cli.Command {
	return &cli.Command{
		Name:  "cluster",
		Usage: "show and set up shards that divide the keys among them",
		Description: `List the shards in one file, and start each node with it. Then give the shards their slots, once.
   weir serve --cluster --config weir.toml --shard a    # and so on for the other nodes
   weir cluster init

"weir migrate --slots" moves slots afterwards.`,
		Action: chooseCommand,
		Commands: []*cli.Command{{
			Name: "init", Usage: "have each shard take the slots that the file gives it",
			Description: `Run this once in a cluster's life, with every shard up.

If a shard has lost its data and has no backup, --force has the slots that no shard holds start
again empty. Every item of their filters then reads as absent, until you rebuild them.`,
			ArgValidator: onlyFlags, Action: initCluster,
			Flags: append([]cli.Flag{&cli.BoolFlag{Name: "force", Usage: "accept that the filters of slots which no shard holds are lost"}}, connectFlags()...),
		}, {
			Name: "status", Usage: "list the shards, with the slots that each is given and holds",
			Description:  "Any node answers. The exit status is 1 unless every shard holds just the slots that the file gives it.",
			ArgValidator: onlyFlags, Flags: connectFlags(), Action: clusterStatus,
		}, {
			Name: "abort", Usage: "undo an unfinished move on the shard at --url",
			Description:  "Slots that were leaving take writes again, and what had arrived of others is deleted. Run it on both shards.",
			ArgValidator: onlyFlags, Flags: connectFlags(), Action: abortMove,
		}, {
			Name: "drop", Usage: "delete the slots that an old backup brought back to the shard at --url",
			Description:  "It deletes only slots that another shard holds too, and that the file gives to that one.",
			ArgValidator: onlyFlags, Flags: connectFlags(), Action: dropStaleSlots,
		}},
	}
}

// A reachedShard is one of the file's, and a connection to it or why there is none.
type reachedShard struct {
	filed *cluster.Shard
	*admin.Shard
	err error
	// isEntry means that it is the one at --url.
	isEntry bool
}

// withShards calls use with every shard that the node at --url knows of.
func withShards(ctx context.Context, cmd *cli.Command, use func([]reachedShard) error) error {
	client, err := connect(ctx, cmd, "url")
	if err != nil {
		return err
	}
	defer client.Close()
	entry, err := admin.Open(ctx, client)
	if err != nil {
		return err
	}
	var shards []reachedShard
	for _, filed := range entry.Shards {
		shard, err := entry, error(nil)
		if filed.Name != entry.Name {
			shard, err = reachShard(ctx, cmd, client, filed)
		}
		if err == nil {
			defer shard.Client.Close() // all are needed until use returns
		}
		shards = append(shards, reachedShard{filed, shard, err, shard == entry})
	}
	return use(shards)
}

// reachShard tries a shard's nodes in turn.
func reachShard(ctx context.Context, cmd *cli.Command, entry *redis.Client, filed *cluster.Shard) (_ *admin.Shard, failure error) {
	for _, address := range filed.Nodes {
		client, err := connectBeside(ctx, cmd, entry, address)
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		shard, err := admin.Open(ctx, client)
		if err == nil && shard.Name == filed.Name {
			return shard, nil
		}
		failure = cmp.Or(err, fmt.Errorf("%s says that it is of shard %q", address, shard.Name))
		_ = client.Close()
	}
	return nil, fmt.Errorf("shard %q: %w", filed.Name, failure)
}

func initCluster(ctx context.Context, cmd *cli.Command) error {
	return withShards(ctx, cmd, func(reached []reachedShard) error {
		var shards []*admin.Shard
		for _, r := range reached {
			if r.err != nil {
				return fmt.Errorf("every shard must say which slots it holds: %w", r.err)
			}
			shards = append(shards, r.Shard)
		}
		changed := false
		err := admin.Init(ctx, shards, cmd.Bool("force"), func(s *admin.Shard, slots *hashslot.Set) {
			changed = true
			fmt.Fprintf(cmd.Root().Writer, "shard %s took slots %s\n", escapeControls(s.Name), slots)
		})
		switch {
		case errors.Is(err, admin.ErrInitialized):
			return fmt.Errorf("%w; give a new shard its slots with weir migrate --slots, or after a loss see weir cluster init --help", err)
		case err == nil && !changed:
			return errors.New("every slot is on some shard already; see weir cluster status")
		}
		return err
	})
}

func clusterStatus(ctx context.Context, cmd *cli.Command) error {
	return withShards(ctx, cmd, func(shards []reachedShard) error {
		table := tabwriter.NewWriter(cmd.Root().Writer, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "SHARD\tGIVEN\tHOLDS\tMOVING")
		var problems []error
		for _, s := range shards {
			problems = append(problems, s.print(table))
		}
		// The advice for a shard's own problem would be wrong if the cause is a stale copy.
		return errors.Join(table.Flush(), cmp.Or(checkNoOverlap(shards), errors.Join(problems...)))
	})
}

func checkNoOverlap(shards []reachedShard) error {
	reached := slices.DeleteFunc(slices.Clone(shards), func(s reachedShard) bool { return s.err != nil })
	every := hashslot.Where(func(int) bool { return true })
	var overlaps []error
	for i, s := range reached {
		for _, other := range reached[i+1:] {
			overlaps = append(overlaps, s.CheckNoOverlap(other.Shard, every))
		}
	}
	return errors.Join(overlaps...)
}

// print writes the shard's row, and returns what is wrong with it.
func (s reachedShard) print(table io.Writer) error {
	name, given := escapeControls(s.filed.Name), cmp.Or(s.filed.Slots.String(), "-")
	if s.err != nil {
		fmt.Fprintf(table, "%s\t%s\t?\t?\n", name, given)
		return s.err
	}
	held, moving := s.In(filter.SlotHeld), s.In(filter.SlotLeaving, filter.SlotReleased, filter.SlotArriving)
	fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", name, given, cmp.Or(held.String(), "-"), cmp.Or(moving.String(), "-"))
	switch {
	case moving.Len() > 0:
		return fmt.Errorf("shard %q is in a move; if that has stopped, run weir migrate --slots again, or weir cluster abort", name)
	case *held != *s.filed.Slots && s.Runs == nil:
		return fmt.Errorf("shard %q holds no slots: it needs weir cluster init in a new cluster, "+
			"weir migrate --slots if it is a new shard, or a backup if it has lost its data", name)
	case *held != *s.filed.Slots:
		return fmt.Errorf("shard %q does not hold just the slots that it is given; correct the file, or run weir migrate --slots", name)
	case *s.Assigned() != *held:
		return fmt.Errorf("shard %q has another file; bring it up to date, and send SIGHUP", name)
	}
	return nil
}

func abortMove(ctx context.Context, cmd *cli.Command) error {
	client, err := connect(ctx, cmd, "url")
	if err != nil {
		return err
	}
	defer client.Close()
	shard, err := admin.Open(ctx, client)
	if err != nil {
		return err
	}
	slots, err := shard.Abort(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.Root().Writer, "undid the move of %d slots\n", slots.Len())
	if released := shard.In(filter.SlotReleased); released.Len() > 0 {
		return fmt.Errorf("slots %s may be served by their new shard already; run weir migrate --slots again to finish their move", released)
	}
	return nil
}

func dropStaleSlots(ctx context.Context, cmd *cli.Command) error {
	return withShards(ctx, cmd, func(shards []reachedShard) error {
		entry := shards[slices.IndexFunc(shards, func(s reachedShard) bool { return s.isEntry })]
		dropped := 0
		for _, holder := range shards {
			if holder.err != nil {
				return fmt.Errorf("every shard must say which slots it holds: %w", holder.err)
			}
			if holder.isEntry {
				continue
			}
			slots, err := entry.Drop(ctx, holder.Shard)
			if err != nil {
				return err
			}
			if slots.Len() > 0 {
				fmt.Fprintf(cmd.Root().Writer, "dropped slots %s, which shard %s holds\n", slots, escapeControls(holder.Name))
			}
			dropped += slots.Len()
		}
		if dropped == 0 {
			return fmt.Errorf("shard %q has no slot that another shard holds and is given; see weir cluster status", entry.Name)
		}
		return nil
	})
}
