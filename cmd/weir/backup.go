package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"

	"github.com/weir/weir/persist"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:      "backup",
		Usage:     "copy a running server's data into one file",
		ArgsUsage: "FILE",
		Description: `The backup holds every database at one moment, while reads and writes go on.
FILE appears only when it is complete. It may replace an earlier backup, but no other file.

Examples:
   weir backup filters.weir
   weir backup /backups/$(date +%F).weir --url rediss://weir.internal:6390`,
		Flags:  connectFlags(),
		Action: runBackup,
	}
}

func runBackup(ctx context.Context, cmd *cli.Command) error {
	path, err := backupArgument(cmd)
	if err != nil {
		return err
	}
	if err := backupFile(path).check(); err != nil {
		return err
	}
	client, err := connect(ctx, cmd, "url")
	if err != nil {
		return err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })() // interrupts a read
	conn := client.Conn()
	defer conn.Close()
	if err := conn.Do(ctx, "WEIR.BACKUP", "START").Err(); err != nil {
		return fmt.Errorf("the server did not start a backup: %w", err)
	}
	summary, err := saveBackup(path, &backupStream{ctx: ctx, conn: conn})
	if err != nil {
		return fmt.Errorf("backing up to %s: %w", path, err)
	}
	fmt.Fprintf(cmd.Root().Writer, "backed up %s to %s\n", humanize.IBytes(uint64(summary.Size)), path)
	return nil
}

func backupArgument(cmd *cli.Command) (string, error) {
	if cmd.NArg() != 1 || cmd.Args().First() == "" {
		return "", fmt.Errorf("%s takes one FILE; see weir %[1]s --help", cmd.Name)
	}
	return cmd.Args().First(), nil
}

func backupFile(path string) outputFile { return outputFile{"backup", path, mustBeBackup} }

func mustBeBackup(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return persist.CheckBackupStart(file)
}

// saveBackup verifies a backup as it arrives.
func saveBackup(path string, stream io.Reader) (summary persist.BackupSummary, err error) {
	err = backupFile(path).save(func(draft io.Writer) (err error) {
		summary, err = persist.VerifyBackup(io.TeeReader(stream, draft))
		return err
	})
	return summary, err
}

// backupStream reads the backup that its connection has started.
type backupStream struct {
	ctx   context.Context
	conn  *redis.Conn
	chunk string
}

func (s *backupStream) Read(into []byte) (int, error) {
	if s.chunk == "" {
		const patience = 5 * time.Minute // so that a scheduled backup of a hung server fails
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		defer cancel()
		var err error
		s.chunk, err = s.conn.Do(ctx, "WEIR.BACKUP", "NEXT").Text()
		if errors.Is(err, redis.Nil) {
			return 0, io.EOF
		} else if err != nil {
			// Not wrapped: a closed connection's EOF is not the end of the backup.
			return 0, errors.New("the server stopped sending: " + err.Error())
		}
	}
	n := copy(into, s.chunk)
	s.chunk = s.chunk[n:]
	return n, nil
}
