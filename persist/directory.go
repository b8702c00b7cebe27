package persist

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/persist/disk"
)

// ErrDamaged means that a data directory or a backup is not as weir left it.
var ErrDamaged = errors.New("damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrDamaged, fmt.Errorf(format, args...))
}

// directory is a data directory's own files, beside Pebble's.
type directory struct {
	fs   vfs.FS
	name string
}

func (d directory) path(names ...string) string {
	return d.fs.PathJoin(append([]string{d.name}, names...)...)
}

func (d directory) lock() (io.Closer, error) {
	lock, err := d.fs.Lock(d.path(lockFile))
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) && !errors.As(err, new(*os.PathError)) {
		return nil, fmt.Errorf("%s is in use by another weir", d.name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", d.name, err)
	}
	return lock, nil
}

const formatText = "weir data directory, format %d\n"

func (d directory) checkFormat() error {
	if unfinished, err := d.has(restoringMarker); err != nil {
		return err
	} else if unfinished {
		return errors.New("a restore into it did not finish; run weir restore again")
	}
	text, err := d.read(formatFile)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var version int
	if _, err := fmt.Sscanf(string(text), formatText, &version); err != nil {
		return damaged("%s does not name a format", formatFile)
	}
	if err := checkVersion(version); err != nil {
		return fmt.Errorf("%s: %w", formatFile, err)
	}
	return nil
}

func (d directory) has(name string) (bool, error) {
	_, err := d.fs.Stat(d.path(name))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (d directory) read(name string) ([]byte, error) {
	file, err := d.fs.Open(d.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// write puts a whole file in place, durably.
func (d directory) write(name string, data []byte) error {
	draft := d.path(scratchDir, name)
	file, err := d.fs.Create(draft, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return errors.Join(d.fs.Rename(draft, d.path(name)), disk.SyncDir(d.fs, d.name))
}

// createMarker creates an empty file, durably.
func (d directory) createMarker(name string) error {
	file, err := d.fs.OpenReadWrite(d.path(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), disk.SyncDir(d.fs, d.name))
}

// remove deletes a file or folder, if it exists, durably.
func (d directory) remove(name string) error {
	return errors.Join(d.fs.RemoveAll(d.path(name)), disk.SyncDir(d.fs, d.name))
}

// size adds up Pebble's files. Pebble's own figure would wait for a write that has found the disk full.
func (d directory) size() (total int64) {
	names, _ := d.fs.List(d.path(pebbleDir)) // a new directory has none
	for _, name := range names {
		if info, err := d.fs.Stat(d.path(pebbleDir, name)); err == nil { // or it has just been deleted
			total += info.Size()
		}
	}
	return total
}

func (d directory) makeDir(name string) error { return disk.MakeDir(d.fs, d.path(name)) }
