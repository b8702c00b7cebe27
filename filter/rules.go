package filter

// The numbers in this file are part of the stored format, as are the sizing and
// growth of the bloom and cuckoo packages, slab.MaxSize and DefaultGuardConfig.
//
// The log holds writes, not their outcomes. Apply works out again, at each
// replay and on each member of a group, whether a write fitted in memory. Were
// one of these numbers to change, a new build could refuse a write that the old
// one had acknowledged, or two members could disagree. So they stay as they
// are even when the structures that they stand for grow or shrink.
//
// To change a rule, keep the old one beside it, add a Level, and let stored data
// choose between the two:
//
//   - A rule about what a write does is chosen by the entry: see Entry.Rules.
//   - A rule that lasts for a filter's life, such as its charge or its growth, is
//     chosen by a section in its Settings and its record, or by a new Kind.
//
// The tests in replay_test.go hold Apply to the first release.

// The memory in use is the sum of these charges, the lengths of the names of
// keys, and what a slab.Pool counts: the exact length of each slab, without the
// allocator's rounding, and whatever a filter charges to the pool itself.
const (
	// bloomCharge and cuckooCharge stand for a filter's structures, and for its
	// share of a snapshot while one is taken.
	bloomCharge  = 368
	cuckooCharge = 496
	// guardConfigCharge stands for one key's GuardConfig.
	guardConfigCharge = 100
	// newKeyReserve is kept free by every mutation, as a new key's charge is
	// counted only after its slabs have been allocated.
	newKeyReserve = 496
)

// A journal grows, and is charged, one slab at a time.
const (
	journalSlabSize = 64 << 10
	hashesPerSlab   = 4096
)

// maxGaps bounds the memory and time that a dump's chunks can cost by arriving out of order.
const maxGaps = 1 << 14

// removalBuckets is how many times of removal the header keeps. Keys share
// them, so their number decides which watched transactions are cancelled.
const removalBuckets = 1024

// keyCharge is what a named filter costs beside its slabs.
func (f *Filter) keyCharge() int64 { return kinds[f.kind].charge + int64(len(f.name())) }

// guardCharge is what a key's GuardConfig costs.
func guardCharge(key Key) int64 { return guardConfigCharge + int64(len(key.Name)) }
