package command

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// countedBackups counts the backups that are open.
type countedBackups struct {
	io.Reader
	open int
}

func (b *countedBackups) Backup() (io.ReadCloser, error) {
	b.open++
	return b, nil
}

func (b *countedBackups) Close() error {
	b.open--
	return nil
}

func TestBackupSessionEndsWhenItsClientFallsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &countedBackups{Reader: strings.NewReader(strings.Repeat("x", 9*backupChunkSize))}
		var session backupSession
		require.NoError(t, session.start(source))
		for range 3 {
			time.Sleep(backupPatience - time.Second)
			chunk, err := session.next()
			require.NoError(t, err)
			assert.Len(t, chunk, backupChunkSize)
		}
		time.Sleep(backupPatience + time.Second)
		_, err := session.next()
		assert.ErrorIs(t, err, errNoBackup)
		assert.Zero(t, source.open)
	})
}

func TestBackupSessionHoldsOneBackupUntilItsEnd(t *testing.T) {
	for _, end := range []error{io.EOF, io.ErrClosedPipe} {
		source := &countedBackups{Reader: iotest.ErrReader(end)}
		var session backupSession
		require.NoError(t, session.start(source))
		require.NoError(t, session.start(source))
		assert.Equal(t, 1, source.open)
		chunk, err := session.next()
		assert.Empty(t, chunk)
		assert.Equal(t, end != io.EOF, err != nil) //nolint:errorlint // not wrapped
		assert.Zero(t, source.open)
	}
}
