package persist

import (
	"cmp"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/yield"
	"github.com/weir/weir/persist/disk"
)

// A volume is a data directory and the means of writing to it within the disk's space.
type volume struct {
	dir      directory
	budget   *disk.Budget
	fsync    *fsyncPolicy
	pebbleFS vfs.FS // what Pebble reads and writes through
	logger   *slog.Logger

	yielder       yield.Yielder
	lastScratchID atomic.Uint64
}

// newVolume touches no file.
func newVolume(options Options) *volume {
	dir := directory{cmp.Or(options.FS, vfs.Default), options.Dir}
	v := &volume{dir: dir, fsync: &fsyncPolicy{dir: dir}, logger: cmp.Or(options.Logger, slog.New(slog.DiscardHandler))}
	v.fsync.everySecond.Store(options.EverySecond)
	v.budget = disk.NewBudget(dir.fs, dir.name, dir.path(scratchDir, ballastFile), v.logger)
	v.pebbleFS = disk.NewLogFS(disk.NewFS(dir.fs, v.budget, &v.yielder), v.budget, v.fsync.mayDefer)
	return v
}

// createScratch returns a new file that the next start deletes, if it is still there.
func (v *volume) createScratch(use disk.Use) (file vfs.File, path string, err error) {
	path = v.dir.path(scratchDir, strconv.FormatUint(v.lastScratchID.Add(1), 10))
	file, err = v.dir.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, "", err
	}
	return v.budget.Limit(file, use), path, nil
}

// spool returns a file that has no name, so that even a crash frees it.
func (v *volume) spool() (filter.Spool, error) {
	file, path, err := v.createScratch(disk.ForGrowth)
	if err != nil {
		return nil, err
	}
	if err := v.dir.fs.Remove(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// entrySpace is what a log entry takes from the budget. Pebble
// writes the entry twice: to its own log, and then to a table.
func entrySpace(size int, essential bool) (int64, disk.Use) {
	if essential {
		return 2 * int64(size), disk.ForEssentials
	}
	return 2 * int64(size), disk.ForGrowth
}
