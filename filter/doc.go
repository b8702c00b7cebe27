// Package filter is weir's keyspace: named Bloom and cuckoo filters in
// numbered databases, under one memory limit.
//
// A [Keyspace] is read through a [View], and changes only by a [Mutation].
// Mutations travel in an [Entry], which is durable before anyone sees its effect:
//
//	client -> Commit -> Appender -> Apply -> Freeze -> Log.Store
//	                    (a log, or   ^       (what changed since
//	                     a group)    |        the last snapshot)
//	                     recovery ---+
//
// The package keeps these invariants:
//
//   - Live traffic, recovery and every member of a group run the same Apply,
//     which must reach the same state from the same entries. So an entry carries
//     all that it needs (time, salts, defaults, the memory limit), and Apply looks
//     at no clock and no setting. The numbers that it relies on are in rules.go.
//   - What a release has stored stays readable, and an older member of a group
//     is never sent a write that it cannot apply. See [Level].
//   - A filter that has refused an add is no longer trusted to hold every item.
//   - A declared key always holds a filter, which is unbuilt unless it is complete. See [Declare].
//   - A *Filter is valid only while the View that returned it is open, as its
//     memory may be unmapped right after.
package filter
