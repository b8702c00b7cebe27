package persist

import (
	"errors"
	"strconv"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/filter"
)

// scratchFile is a temporary file that stops short of filling the disk.
type scratchFile struct {
	vfs.File
	room      *room
	essential bool
}

func (f scratchFile) Write(data []byte) (int, error) {
	if err := f.room.take(int64(len(data)), f.essential); err != nil {
		return 0, err
	}
	return f.File.Write(data)
}

func (s *Store) createScratch(essential bool) (_ scratchFile, path string, _ error) {
	path = s.fs.PathJoin(s.dir, scratchDir, strconv.FormatUint(s.scratchID.Add(1), 10))
	file, err := s.fs.Create(path, vfs.WriteCategoryUnspecified)
	return scratchFile{file, &s.room, essential}, path, err
}

// Spool implements [filter.Log]. The file has no name, so even a crash frees it.
func (s *Store) Spool() (filter.Spool, error) {
	file, path, err := s.createScratch(false)
	if err != nil {
		return nil, err
	}
	if err := s.fs.Remove(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
