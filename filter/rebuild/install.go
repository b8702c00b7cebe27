package rebuild

import "github.com/weir/weir/filter"

// An installer takes a job's finished filter into the keyspace. A lone server
// stores it directly. A group sends it through the log, to reach every member.
type installer interface {
	// store makes the filter durable. It holds the first carried adds of the journal.
	store(staged *filter.Staged, carried uint64) error
	// carry adds the next slice of the journal to it, and returns how many adds are left.
	carry() (left uint64, err error)
	// tolerance is how many adds are better left to install than to another carry.
	tolerance() uint64
	// install adds the rest of the journal and swaps the filter in, in one entry.
	install(filter.Rebuilt) error
}

func (j *job) installer() installer {
	if j.jobs.inGroup() {
		return &groupInstaller{do: j.do, spool: j.jobs.keyspace.Spool, yield: j.jobs.yield, pace: j.jobs.Pace, rebuild: j.rebuild}
	}
	return &loneInstaller{do: j.do, rebuild: j.rebuild}
}

// do commits a mutation, unless the job has been told to end.
func (j *job) do(m filter.Mutation) (int64, error) {
	if err := j.interrupted(); err != nil {
		return 0, err
	}
	return j.jobs.keyspace.Do(m)
}

func (j *job) install(staged *filter.Staged) error {
	installer, carried := j.installer(), j.carried.len()
	if err := installer.store(staged, carried); err != nil {
		return err
	}
	var left uint64
	if err := j.readOld(func(old *filter.Filter) { left = old.Journaled() - carried }); err != nil {
		return err
	}
	if err := catchUp(installer, left, j.pause); err != nil {
		return err
	}
	return installer.install(j.rebuilt())
}

// catchUp carries the adds that came while the filter was being stored, because
// install holds up clients while it adds whatever is left. It stops trying once
// writers have doubled the backlog. It calls pause before each slice.
func catchUp(installer installer, left uint64, pause func() error) error {
	outrun := 2 * left
	for left > installer.tolerance() && left <= outrun {
		err := pause()
		if err == nil {
			left, err = installer.carry()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
