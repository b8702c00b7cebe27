// Package crashfs is Pebble's crashable in-memory file system, for tests that cut the power of a running server.
package crashfs

import (
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// FS keeps Link and ReuseForWrite apart from CrashClone. Pebble's take its read
// lock twice, and deadlock with a clone that asks for it in between.
type FS struct {
	*vfs.MemFS
	mu sync.Mutex
}

// New returns an empty disk.
func New() *FS { return &FS{MemFS: vfs.NewCrashableMem()} }

// CrashClone returns what a power cut would leave now.
func (fs *FS) CrashClone(config vfs.CrashCloneCfg) *FS {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return &FS{MemFS: fs.MemFS.CrashClone(config)}
}

// Link implements [vfs.FS].
func (fs *FS) Link(old, name string) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.MemFS.Link(old, name)
}

// ReuseForWrite implements [vfs.FS].
func (fs *FS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.MemFS.ReuseForWrite(old, name, category)
}
