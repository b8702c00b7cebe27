package disk

import "github.com/cockroachdb/pebble/v2/vfs"

const (
	paddingSize = 256 << 10
	// Larger commits would lose more by writing everything twice.
	maxPaddedCommit = paddingSize / 8
)

// paddedFile is a log file that keeps zeros ahead of its end. An fsync that
// lengthens a file must store its size too, and takes about twice as long as one
// that overwrites. Pebble reads the zeros as it does the stale end of a reused file.
type paddedFile struct {
	vfs.File
	budget                   *Budget
	committed, written, size int64
}

func (f *paddedFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	f.written += int64(n)
	return n, err
}

// pad precedes a commit's fsync. It must not overlap a Write, which it could erase.
func (f *paddedFile) pad() {
	// Only a run of small commits gains from padding.
	recurring := f.committed > 0 && f.written-f.committed <= maxPaddedCommit
	f.committed = f.written
	if !recurring || f.written <= f.size {
		return
	}
	if refused := f.budget.Take(paddingSize, ForCompaction); refused != nil {
		return
	}
	n, _ := f.WriteAt(make([]byte, paddingSize), f.written) // Padding only saves time, so a failure does no harm.
	f.size = f.written + int64(n)
}
