package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/cluster/admin"
	"github.com/weir/weir/internal/hashslot"
	"github.com/weir/weir/migrate"
)

func slotsFlag() cli.Flag {
	return &cli.StringFlag{Name: "slots", Usage: "move these `SLOTS`, such as 0-4095, from one shard of a cluster to another, while it serves"}
}

func moveSlots(ctx context.Context, cmd *cli.Command, from, to *redis.Client) error {
	slots, err := hashslot.Parse(cmd.String("slots"))
	switch {
	case err != nil:
		return usageError(ctx, cmd, fmt.Errorf("--slots: %w", err), true)
	case slots.Len() == 0:
		return usageError(ctx, cmd, errors.New("--slots is empty"), true)
	case cmd.String("match") != "*" || cmd.Bool("replace") || cmd.Bool("live"):
		return usageError(ctx, cmd, errors.New("--slots moves every key of its slots, and takes no --match, --replace or --live"), true)
	}
	giver, giverErr := admin.Open(ctx, from)
	receiver, receiverErr := admin.Open(ctx, to)
	if err := errors.Join(giverErr, receiverErr); err != nil {
		return err
	}
	out := cmd.Root().Writer
	move := migrate.SlotMove{From: giver, To: receiver, Slots: slots, Moved: func(batch migrate.Batch) {
		fmt.Fprintf(out, "moved slots %s with %s\n", batch.Slots, english.Plural(batch.Copied, "filter", ""))
		for _, key := range batch.Rebuilding {
			fmt.Fprintf(out, "%q answers \"maybe\" until its new shard has built it from its source\n", key)
		}
	}}
	if err := move.Run(ctx); err != nil {
		return err
	}
	fmt.Fprintf(out, "Shard %s holds slots %s. Make the configuration file say so, and send every node SIGHUP.\n", escapeControls(receiver.Name), slots)
	return nil
}
