package command

import (
	"errors"
	"io"
	"sync"
	"time"
)

const (
	backupChunkSize = 1 << 20
	// An open backup keeps old data on disk, so it ends when its client falls silent.
	backupPatience = time.Minute
)

var errNoBackup = errors.New("this connection has no backup under way; one that is not read for a minute is dropped")

type backupSource interface {
	Backup() (io.ReadCloser, error)
}

func backupCommands() []*Command {
	return []*Command{{
		Usage: "WEIR.BACKUP subcommand...", Summary: "Streams a backup, as `weir backup` does.", Flags: Privileged,
		Subcommands: []*Command{{
			Usage: "START", Summary: "Begins a backup of every database as it is now, for this connection to read.",
			Alone: startBackup,
		}, {
			Usage: "NEXT", Summary: "Gives the next bytes of the backup file, at most 1 MiB, or null after the last.",
			Alone: nextOfBackup,
		}},
	}}
}

func startBackup(s *Session, _ [][]byte) error {
	if err := s.Confirm(); err != nil {
		return err
	}
	return s.OKUnless(s.backup.start(s.env.Storage))
}

func nextOfBackup(s *Session, _ [][]byte) error {
	chunk, err := s.backup.next()
	switch {
	case err != nil:
		return err
	case len(chunk) == 0:
		s.Out.Null()
	default:
		s.Out.Bulk(chunk)
		s.Connection.Flush() // so that pipelined chunks count against the limit on pending output
	}
	return nil
}

// backupSession is a connection's backup, if it has one.
type backupSession struct {
	mu     sync.Mutex // the timer runs on another goroutine
	stream io.ReadCloser
	chunk  []byte
	timer  *time.Timer
}

func (b *backupSession) start(source backupSource) error {
	b.close()
	stream, err := source.Backup()
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stream, b.chunk = stream, make([]byte, backupChunkSize)
	b.timer = time.AfterFunc(backupPatience, b.close)
	return nil
}

// next returns nothing at the end. That ends the backup, as does an error.
func (b *backupSession) next() ([]byte, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stream == nil {
		return nil, errNoBackup
	}
	b.timer.Stop()
	n, err := io.ReadAtLeast(b.stream, b.chunk, 1)
	if err == nil {
		b.timer.Reset(backupPatience)
		return b.chunk[:n], nil
	}
	b.end()
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return nil, err
}

func (b *backupSession) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end()
}

func (b *backupSession) end() {
	if b.stream != nil {
		b.timer.Stop()
		_ = b.stream.Close() // it only repeats the error of a read
		b.stream, b.chunk = nil, nil
	}
}
