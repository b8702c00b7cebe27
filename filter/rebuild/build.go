package rebuild

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/murmur"
)

const (
	leastCapacity = 1024
	// sliceItems are added between two yields, in about a tenth of a millisecond.
	sliceItems = 4096
	// The first item to touch a huge page is slow. After eight random items for
	// each such page, only one page in 3,000 is still untouched.
	bytesPerSlowItem = 2 << 20 / 8
	// trimItems, a megabyte of the journal, are worth a log entry to free.
	trimItems = 64 << 10
)

// spoolJournal moves the journal so far from memory to the carried spool. It fails if the job must end.
func (j *job) spoolJournal() error {
	var buffer [512]murmur.Hash
	for end, first := uint64(0), true; first || j.carried.len() < end; first = false {
		var hashes []murmur.Hash
		err := j.readOld(func(f *filter.Filter) {
			hashes = f.ReadJournal(buffer[:], j.carried.len())
			if first {
				end = f.Journaled()
			}
		})
		if err == nil {
			err = j.carried.append(hashes)
		}
		if err != nil {
			return err
		}
	}
	if j.oldUnbuilt || j.carried.len()-j.trimmed < trimItems {
		return nil
	}
	j.trimmed = j.carried.len()
	_, err := j.jobs.keyspace.Do(&filter.TrimJournal{Rebuild: j.rebuild, Before: j.trimmed})
	return err
}

// readOld shows read the filter that the job will replace. It fails if the job must end.
func (j *job) readOld(read func(*filter.Filter)) (err error) {
	if err := j.interrupted(); err != nil {
		return err
	}
	j.jobs.keyspace.Read(func(v filter.View) {
		var f *filter.Filter
		f, err = v.Rebuilding(j.rebuild)
		if err == nil {
			read(f)
		}
	})
	return err
}

func (j *job) build() error {
	var settings filter.Settings
	if err := j.readOld(func(old *filter.Filter) { settings = j.settings(old) }); err != nil {
		return err
	}
	settings.Salt = j.jobs.salt()
	staged, err := j.jobs.keyspace.Stage(settings)
	if errors.Is(err, filter.ErrNoMemory) {
		return errNoRoom(settings)
	} else if err != nil {
		return err
	}
	defer staged.Close()
	size, _ := settings.Size() // Stage has checked it
	if err := j.fill(staged, size, &j.source, j.spoolJournal); err != nil {
		return err
	}
	j.stored = staged.Filter().Count()
	if err := j.spoolJournal(); err != nil {
		return err
	}
	if err := j.countMissed(); err != nil {
		return err
	}
	if err := j.fill(staged, size, &j.carried, j.interrupted); err != nil {
		return err
	}
	return j.install(staged)
}

func (j *job) rebuilt() filter.Rebuilt {
	rebuilt := filter.Rebuilt{Job: j.Name, Items: j.source.len(), Millis: time.Since(j.began).Milliseconds()}
	if j.jobs.keyspace.Level() >= filter.SecondLevel {
		rebuilt.Source, rebuilt.Missed = j.options.Source, j.missed
		if rebuilt.Source != "" { // only weir's own sources give further forms
			rebuilt.Stored = j.stored
		}
	}
	return rebuilt
}

// settings are the old filter's, with room for a quarter more items than there are.
func (j *job) settings(old *filter.Filter) filter.Settings {
	settings := j.options.Apply(old.Settings())
	items := j.source.len() + old.Journaled()
	settings.Capacity = max(items+items/4, leastCapacity, j.options.Capacity)
	if settings.Expansion == 0 { // the room that was reserved is all that it will ever have
		settings.Capacity = max(settings.Capacity, old.Capacity())
	}
	return settings
}

func errNoRoom(settings filter.Settings) error {
	size, _ := settings.Size()
	return fmt.Errorf("a new filter of %s, for %d items, does not fit beside the others within maxmemory: %w",
		humanize.IBytes(size), settings.Capacity, filter.ErrNoMemory)
}

// fill adds a spool's hashes to a filter of that size, and calls between before each slice of them.
func (j *job) fill(staged *filter.Staged, size uint64, from *spool, between func() error) error {
	buffer := make([]murmur.Hash, sliceItems)
	for at := uint64(0); at < from.len(); {
		j.jobs.yield()
		if err := between(); err != nil {
			return err
		}
		// The first items each fault in a huge page, which can take milliseconds, so they go one by one.
		built := j.built.Load()
		hashes := buffer[:min(from.len()-at, sliceItems, 1+built-min(built, size/bytesPerSlowItem))]
		if err := from.read(hashes, at); err != nil {
			return err
		}
		if err := staged.Add(hashes); err != nil {
			return err
		}
		at += uint64(len(hashes))
		j.built.Add(uint64(len(hashes)))
	}
	return nil
}

// pause lets clients run, and fails if the job must end.
func (j *job) pause() error {
	j.jobs.yield()
	return j.interrupted()
}

func (j *job) interrupted() error { return context.Cause(j.ctx) }
