package rebuild

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/filter"
)

// In a group a job runs on the member that began it, which claims the key in
// the log. In step 3 it sends the new filter's bytes through the log, and does not store them.

const (
	chunkSize = 1 << 20
	// carryItems are added in one entry, in about a millisecond.
	carryItems = 32 << 10
	sweepEvery = time.Second
)

func (js *Jobs) shared() bool { return js.keyspace.Member() != 0 }

func (js *Jobs) beginning(id ID, options Options, defaults filter.Settings) filter.Mutation {
	begin := filter.BeginRebuild{Key: id.Key, Settings: options.Apply(defaults)}
	if !js.shared() {
		return &begin
	}
	return &filter.ClaimRebuild{BeginRebuild: begin, Member: js.keyspace.Member(), Job: id.Name, UnlessSince: options.UnlessSince}
}

func (j *job) do(m filter.Mutation) (int64, error) {
	if err := j.interrupted(); err != nil {
		return 0, err
	}
	return j.jobs.keyspace.Do(m)
}

// share puts the filter on disk and frees it first, so that no member needs room for three.
func (j *job) share(staged *filter.Staged, settings filter.Settings) error {
	file, err := j.jobs.keyspace.Spool()
	if err != nil {
		return err
	}
	defer file.Close()
	header := staged.Filter().DumpHeader()
	chunks, err := j.spoolChunks(staged.Filter(), file)
	if staged.Close(); err != nil {
		return err
	}
	if _, err := j.do(&filter.BeginSuccessor{Rebuild: j.rebuild, Header: header}); errors.Is(err, filter.ErrNoMemory) {
		return errNoRoom(settings)
	} else if err != nil {
		return err
	}
	buffer, at := make([]byte, chunkSize), int64(0)
	for _, c := range chunks {
		if _, err = file.ReadAt(buffer[:c.size], at); err == nil {
			_, err = j.do(&filter.FillSuccessor{Rebuild: j.rebuild, Offset: c.offset, Bytes: buffer[:c.size]})
		}
		if at += int64(c.size); err != nil {
			return err
		}
	}
	return j.installSuccessor()
}

type chunk struct {
	offset uint64
	size   int
}

// spoolChunks leaves out those that are all zeros.
func (j *job) spoolChunks(f *filter.Filter, file filter.Spool) (chunks []chunk, _ error) {
	zeros := make([]byte, chunkSize)
	for offset := uint64(0); offset < f.DumpSize(); {
		j.jobs.yield()
		data := f.DumpBytes(offset)
		if data = data[:min(len(data), chunkSize)]; !bytes.HasPrefix(zeros, data) {
			if _, err := file.Write(data); err != nil {
				return nil, err
			}
			chunks = append(chunks, chunk{offset, len(data)})
		}
		offset += uint64(len(data))
	}
	return chunks, nil
}

// installSuccessor first carries the adds that came meanwhile. It gives that up if writers outrun it.
func (j *job) installSuccessor() error {
	var left uint64
	carried := j.carried.len()
	err := j.readOld(func(old *filter.Filter) { left = old.Journaled() - carried })
	for first := left; err == nil && left > carryItems && left <= 2*first; carried += carryItems {
		var n int64
		n, err = j.do(&filter.CarryJournal{Rebuild: j.rebuild, From: carried, Count: carryItems})
		left = uint64(n)
	}
	if err == nil {
		_, err = j.do(&filter.Install{Rebuild: j.rebuild, Carried: carried, Rebuilt: j.rebuilt()})
	}
	return err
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
			if js.isStray(claim) || gone(claim.Member) {
				_, _ = js.keyspace.Do(&filter.EndRebuild{Rebuild: claim.Rebuild}) // or else at the next sweep
			}
		}
	}
}

func (js *Jobs) isStray(claim filter.Claim) bool {
	js.opening.Lock()
	defer js.opening.Unlock()
	js.mu.Lock()
	defer js.mu.Unlock()
	j := js.running[claim.Rebuild.Key]
	return claim.Member == js.keyspace.Member() && (j == nil || j.rebuild != claim.Rebuild)
}
