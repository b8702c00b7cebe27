package rebuild

import (
	"cmp"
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
	// Eight random items for each huge page leave one in 3,000 of those unwritten.
	bytesPerSlowItem = 2 << 20 / 8
	// trimItems, a megabyte of the journal, are worth a log entry to free.
	trimItems = 64 << 10
)

// carry moves the journal so far to its spool. It fails if the job must end.
func (j *job) carry() error {
	var buffer [512]murmur.Hash
	for end, first := uint64(0), true; first || j.carried.len() < end; first = false {
		var hashes []murmur.Hash
		err := j.readOld(func(f *filter.Filter) {
			if hashes = f.ReadJournal(buffer[:], j.carried.len()); first {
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
	if j.isNew || j.carried.len()-j.trimmed < trimItems {
		return nil
	}
	j.trimmed = j.carried.len()
	_, err := j.jobs.keyspace.Do(&filter.TrimJournal{Rebuild: j.rebuild, Before: j.trimmed})
	return err
}

func (j *job) readOld(read func(*filter.Filter)) (err error) {
	if err := j.interrupted(); err != nil {
		return err
	}
	j.jobs.keyspace.Read(func(v filter.View) {
		var f *filter.Filter
		if f, err = v.Rebuilding(j.rebuild); err == nil {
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
	if err := j.fill(staged, size, &j.source, j.carry); err != nil {
		return err
	}
	if err := j.carry(); err != nil {
		return err
	}
	if err := j.fill(staged, size, &j.carried, j.interrupted); err != nil {
		return err
	}
	if j.jobs.shared() {
		return j.share(staged, settings)
	}
	return j.install(staged)
}

func (j *job) install(staged *filter.Staged) error {
	id, err := staged.Store()
	if err != nil {
		return err
	}
	install := &filter.Install{Rebuild: j.rebuild, Staged: id, Carried: j.carried.len(), MemoryLimit: staged.MemoryLimit()}
	if err := cmp.Or(j.catchUp(staged, install), j.interrupted()); err != nil {
		return err
	}
	install.Rebuilt = j.rebuilt()
	_, err = j.jobs.keyspace.Do(install)
	return err
}

func (j *job) rebuilt() filter.Rebuilt {
	return filter.Rebuilt{Job: j.Name, Items: j.source.len(), Millis: time.Since(j.began).Milliseconds()}
}

// catchUp takes the adds that came while the filter was stored, as Install holds
// up clients while it adds what is left. It gives up if writers outrun it.
func (j *job) catchUp(staged *filter.Staged, install *filter.Install) error {
	buffer := make([]murmur.Hash, sliceItems)
	first, err := staged.CatchUp(install, buffer)
	for left := first; err == nil && left > 0 && left <= 2*first && j.interrupted() == nil; {
		j.jobs.yield()
		left, err = staged.CatchUp(install, buffer)
	}
	return err
}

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

func (j *job) interrupted() error { return context.Cause(j.ctx) }
