package filter

import (
	"io"
	"time"
)

// Log makes changes durable.
type Log interface {
	// Append stores the entry, passes it and observe to Apply, and returns.
	// After an error the entry was not applied, and never will be.
	Append(entry *Entry, observe func(*Tx)) error
	// Store writes a snapshot's records and pages, all or none.
	Store(*Snapshot) error
	// Spool returns an empty temporary file.
	Spool() (Spool, error)
}

// Spool is a temporary file, which closing deletes.
type Spool interface {
	io.WriteCloser
	io.ReaderAt
}

// LogStats describe a log's storage, for INFO and metrics.
type LogStats struct {
	LogSize      int64
	DiskSize     int64
	Snapshots    int64
	LastSnapshot time.Time // or the start, if there has been none since
	Saving       bool
	LastFailed   bool
}
