package persist

import (
	"errors"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/filter"
)

// rationedFile stops short of filling the disk.
type rationedFile struct {
	vfs.File
	room *room
	use  use
}

func (f rationedFile) Write(data []byte) (int, error) {
	if err := f.room.take(int64(len(data)), f.use); err != nil {
		return 0, err
	}
	n, err := f.File.Write(data)
	if outOfRoom(err) {
		err = ErrDiskFull
	}
	return n, err
}

func (s *Store) createScratch(u use) (_ rationedFile, path string, _ error) {
	path = s.dir.path(scratchDir, strconv.FormatUint(s.scratchID.Add(1), 10))
	file, err := s.dir.fs.Create(path, vfs.WriteCategoryUnspecified)
	return rationedFile{file, s.room, u}, path, err
}

// Spool implements [filter.Log]. The file has no name, so even a crash frees it.
func (s *Store) Spool() (filter.Spool, error) {
	file, path, err := s.createScratch(forGrowth)
	if err != nil {
		return nil, err
	}
	if err := s.fs.Remove(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
