package filter

import "io"

// Appender puts entries in order and makes them durable.
type Appender interface {
	// Append stores the entry, passes it and observe to Apply, and returns. After an
	// error observe has not run, and unless that is ErrUnconfirmed the entry never applies.
	Append(entry *Entry, observe func(*Tx)) error
}

// Log is a keyspace's storage.
type Log interface {
	Appender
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
