package group

import (
	"go.etcd.io/raft/v3/tracker"
)

// docs/group.md states these.
const (
	// defaultLogTail is kept before a snapshot, for members that are only a little behind.
	defaultLogTail = 8 << 20
	// A leader keeps more for a member that it has heard within holdFor, up to
	// spareHold beyond the size of the snapshot that it would otherwise send.
	spareHold       = 256 << 20
	holdFor   ticks = 100
)

// replica implements [persist.Replica], through which the store takes snapshots and cuts the log.
type replica struct {
	*applier
	loop    *loop
	logTail uint64
}

// Release follows a snapshot at index. It forgets the entries that nobody needs, and returns the log's new base.
func (r replica) Release(index uint64) (base uint64) {
	mostHeld := spareHold + uint64(r.keyspace.UsedMemory())
	r.loop.drive(func() {
		log := r.loop.log
		base = log.TailStart(index, r.logTail)
		oldest := log.TailStart(log.Last(), mostHeld)
		for _, f := range r.loop.followers() {
			needs := f.Next - 1
			if f.State == tracker.StateReplicate {
				needs = f.Match
			}
			if needs >= oldest && r.loop.members.silence(f.id) < holdFor {
				base = min(base, needs)
			}
		}
		log.Compact(base)
	})
	return base
}
