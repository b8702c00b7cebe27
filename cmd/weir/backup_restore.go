package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/persist"
	"github.com/weir/weir/protocol/command"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:      "restore",
		Usage:     "make a data directory from a backup",
		ArgsUsage: "FILE",
		Description: `The directory must be new or empty. Run this as the user that runs the server.
Restored filters lack the items added since the backup, so none is trusted to guard a database until it is rebuilt.

Example:
   weir restore filters.weir --dir weir-data && weir serve --dir weir-data`,
		Flags:  []cli.Flag{storageFlag("new `DIRECTORY` for the data")},
		Action: runRestore,
	}
}

func storageFlag(usage string) cli.Flag {
	flag := textFlag("dir", "", usage)
	flag.Required = true
	flag.Validator = func(dir string) error {
		if dir == "" {
			return errors.New("it is empty")
		}
		return nil
	}
	return flag
}

func storageOptions(cmd *cli.Command) persist.Options {
	return persist.Options{
		Dir: cmd.String("dir"), Logger: slog.New(slog.NewTextHandler(cmd.Root().ErrWriter, nil)), Interpreter: command.NewInterpreter(),
	}
}

func runRestore(ctx context.Context, cmd *cli.Command) error {
	path, err := backupArgument(cmd)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	summary, err := persist.Restore(ctx, file, storageOptions(cmd))
	if err != nil {
		return fmt.Errorf("restoring %s: %w", path, err)
	}
	fmt.Fprintf(cmd.Root().Writer, "restored %s into %s\nitems added since the backup are missing: rebuild the filters before relying on them\n",
		humanize.IBytes(uint64(summary.Size)), cmd.String("dir"))
	return nil
}
