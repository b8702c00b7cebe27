package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/export"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name:      "export",
		Usage:     "copy one filter into a file",
		ArgsUsage: "KEY FILE",
		Description: `The file holds every item that was added before the command began, while writes go on.
It appears only when it is complete. "weir import" loads it, and so do the Go packages bloom and cuckoo.

Example:
   weir export breached passwords.bf`,
		Flags:  append(connectFlags(), &cli.BoolFlag{Name: "replace", Usage: "replace FILE if it exists"}),
		Action: runExport,
	}
}

func importCommand() *cli.Command {
	return &cli.Command{
		Name:      "import",
		Usage:     "load one filter from a file",
		ArgsUsage: "KEY FILE",
		Description: `FILE comes from "weir export", or from the Go package bloom or cuckoo.
KEY gets the filter only when all of the file has been loaded and checked.

Example:
   weir import breached passwords.bf --replace`,
		Flags:  append(connectFlags(), &cli.BoolFlag{Name: "replace", Usage: "replace KEY if it exists"}),
		Action: runImport,
	}
}

func keyAndFile(cmd *cli.Command) (key, path string, _ error) {
	if cmd.NArg() != 2 || cmd.Args().Get(1) == "" {
		return "", "", fmt.Errorf("%s takes a KEY and a FILE; see weir %[1]s --help", cmd.Name)
	}
	return cmd.Args().Get(0), cmd.Args().Get(1), nil
}

func runExport(ctx context.Context, cmd *cli.Command) error {
	key, path, err := keyAndFile(cmd)
	if err != nil {
		return err
	}
	file := outputFile{"export", path, func(string) error {
		if !cmd.Bool("replace") {
			return errors.New("it exists, and --replace was not given")
		}
		return nil
	}}
	if err := file.check(); err != nil {
		return err
	}
	client, err := connectForKey(ctx, cmd, key)
	if err != nil {
		return err
	}
	defer client.Close()
	var summary export.Summary
	err = file.save(func(draft io.Writer) (err error) {
		summary, err = export.Save(ctx, client, key, draft)
		return err
	})
	if errors.Is(err, export.ErrChanged) {
		err = file.save(func(draft io.Writer) (err error) {
			summary, err = export.SaveCopy(ctx, client, key, draft)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("exporting %q: %w", key, err)
	}
	fmt.Fprintf(cmd.Root().Writer, "exported %q, %s, to %s\n", key, describeExport(summary), path)
	return nil
}

func runImport(ctx context.Context, cmd *cli.Command) error {
	key, path, err := keyAndFile(cmd)
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	client, err := connectForKey(ctx, cmd, key)
	if err != nil {
		return err
	}
	defer client.Close()
	summary, err := export.Load(ctx, client, key, file, cmd.Bool("replace"))
	if errors.Is(err, export.ErrExists) {
		return fmt.Errorf("will not replace %q: it exists, and --replace was not given", key)
	}
	if err != nil {
		return fmt.Errorf("importing %s: %w", path, err)
	}
	fmt.Fprintf(cmd.Root().Writer, "imported %q, %s, from %s\n", key, describeExport(summary), path)
	return nil
}

func describeExport(s export.Summary) string {
	return fmt.Sprintf("a %s filter of %s", s.Kind, humanize.IBytes(s.Size))
}
