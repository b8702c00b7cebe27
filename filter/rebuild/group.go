package rebuild

import (
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/filter"
)

// In a group a job runs on the member that began it, which claims the key in the
// log. The other members know the job only by that claim.

const sweepEvery = time.Second

func (js *Jobs) inGroup() bool { return js.keyspace.Member() != 0 }

// beginMutation returns the mutation that starts a job's journal.
func (js *Jobs) beginMutation(id ID, options Options, defaults filter.Settings) filter.Mutation {
	begin := filter.BeginRebuild{Key: id.Key, Settings: options.Apply(defaults)}
	if !js.inGroup() {
		return &begin
	}
	return &filter.ClaimRebuild{BeginRebuild: begin, Member: js.keyspace.Member(), Job: id.Name, UnlessSince: options.UnlessSince}
}

// elsewhere returns the claim of another member's job on the key.
func (js *Jobs) elsewhere(key filter.Key) (claim filter.Claim, claimed bool) {
	js.keyspace.Read(func(v filter.View) { claim, claimed = v.At(key).Claim() })
	return claim, claimed && claim.Member != js.keyspace.Member()
}

func errElsewhere(claim filter.Claim) error {
	return fmt.Errorf("job %q runs on member %s of the group; send its items and its COMMIT there", claim.Job, filter.MemberName(claim.Member))
}

// Sweep ends the group's rebuilds that nobody will finish, until ctx ends: this
// member's that have no job, as after a restart, and those of members that are gone.
func (js *Jobs) Sweep(ctx context.Context, gone func(member uint64) bool) {
	for sweeps := time.Tick(sweepEvery); ; {
		select {
		case <-sweeps:
		case <-ctx.Done():
			return
		}
		for _, claim := range js.keyspace.Claims() {
			if js.isOrphaned(claim) || gone(claim.Member) {
				_, _ = js.keyspace.Do(&filter.EndRebuild{Rebuild: claim.Rebuild}) // if it fails, the next sweep tries again
			}
		}
	}
}

// isOrphaned reports whether this member holds the claim but has no job for it. It
// waits for a Begin in progress, whose claim is logged before its job is listed.
func (js *Jobs) isOrphaned(claim filter.Claim) bool {
	js.opening.Lock()
	defer js.opening.Unlock()
	js.mu.Lock()
	defer js.mu.Unlock()
	j := js.running[claim.Rebuild.Key]
	return claim.Member == js.keyspace.Member() && (j == nil || j.rebuild != claim.Rebuild)
}
