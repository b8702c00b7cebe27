package schedule

import (
	"context"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/server/fence"
)

// How long a member waits before it takes a table over. Two followers would do no
// harm, but each change of follower costs a reload. docs/following.md states these.
const (
	takeOverFromSilent   = 2 * time.Second
	takeOverFromStranded = 30 * time.Second // a follower that cannot reach the database, where this member may
	// A sidecar comes and goes with its application, so it lets a voter go first.
	sidecarDelay = 2 * time.Second
)

// standBy takes over the tables that have no working follower.
func (f *follower) standBy(ctx context.Context) {
	takeovers := pacer{longest: longestReload}
	for sleep(ctx, followerCheckEvery) {
		entry := filter.Entry{Mutations: f.takeovers()}
		if len(entry.Mutations) == 0 {
			continue
		}
		var taken int64
		_ = f.Keyspace.Commit(&entry, func(tx *filter.Tx) { // the next check tries again
			for range entry.Mutations {
				taken += tx.Next().N
			}
		})
		if taken > 0 {
			f.Logger.Info("this member follows the database from now on", "from", f.filters[0].Source.String(), "tables", taken)
			sleep(ctx, takeovers.next()) // or two members that cannot hear each other would take turns
		}
	}
}

func (f *follower) takeovers() (mutations []filter.Mutation) {
	me, following := f.Keyspace.Member(), f.Keyspace.Following().Keys()
	var delay time.Duration
	if f.IsSidecar {
		delay = sidecarDelay
	}
	for _, declared := range f.filters {
		followed := following[declared.Key]
		if followed.Follower == me || followed.Source != declared.Source.Digest() {
			continue
		}
		reason, failing := f.Failing(declared.Key)
		limit := takeOverFromSilent
		switch {
		case reason == fence.StreamLost:
			limit = takeOverFromStranded
		case reason != fence.NoFollower:
			continue
		case followed.Follower == 0 && !hasOtherFollower(following, followed.Database, me):
			limit = 0
		}
		if failing >= limit+delay {
			mutations = append(mutations, &filter.TakeOver{Key: declared.Key, From: followed.Follower, To: me})
		}
	}
	return mutations
}

// hasOtherFollower reports whether another member has a stream from a database, which a new table should share.
func hasOtherFollower(following map[filter.Key]filter.Followed, database string, me uint64) bool {
	for _, followed := range following {
		if followed.Database == database && followed.Follower != 0 && followed.Follower != me {
			return true
		}
	}
	return false
}
