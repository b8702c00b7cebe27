package persist

import "github.com/cockroachdb/pebble/v2/vfs"

const (
	paddingSize = 256 << 10
	// Larger commits would lose more by writing everything twice.
	mostPaddedCommit = paddingSize / 8
)

// paddedFile is a log file that keeps zeros ahead of its end. An fsync that
// lengthens a file must store its size too, and takes about twice as long as one
// that overwrites. Pebble reads the zeros as it does the stale end of a reused file.
type paddedFile struct {
	vfs.File
	room                     *room
	committed, written, size int64
}

func (f *paddedFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	f.written += int64(n)
	return n, err
}

// pad precedes a commit's fsync. It must not overlap a Write, which it could erase.
func (f *paddedFile) pad() {
	recurring := f.committed > 0 && f.written-f.committed <= mostPaddedCommit
	if f.committed = f.written; recurring && f.written > f.size && f.room.take(paddingSize, forCompaction) == nil {
		n, _ := f.WriteAt(make([]byte, paddingSize), f.written) // it only saves time
		f.size = f.written + int64(n)
	}
}
