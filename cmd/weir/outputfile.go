package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// An outputFile gets its name only once it is whole and durable.
type outputFile struct {
	// command names the draft, which a killed process leaves behind.
	command, path string
	// mayReplace says why not, if the file that has the name must stay.
	mayReplace func(path string) error
}

// check allows a new name, an empty file such as mktemp makes, or a file that may be replaced.
func (o outputFile) check() error {
	switch info, err := os.Lstat(o.path); {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("will not replace %s: not a regular file", o.path)
	case info.Size() == 0:
		return nil
	}
	if err := o.mayReplace(o.path); err != nil {
		return fmt.Errorf("will not replace %s: %w", o.path, err)
	}
	return nil
}

// save leaves nothing behind if write fails.
func (o outputFile) save(write func(draft io.Writer) error) error {
	dir, err := os.Open(filepath.Dir(o.path))
	if err != nil {
		return err
	}
	defer dir.Close()
	draft, err := os.CreateTemp(dir.Name(), ".weir-"+o.command+"-*.partial")
	if err != nil {
		return err
	}
	err = write(draft)
	if err == nil {
		err = errors.Join(draft.Sync(), o.check())
	}
	err = errors.Join(err, draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), o.path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return dir.Sync()
}
