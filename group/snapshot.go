package group

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/weir/weir/group/wire"
	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/persist"
)

// docs/group.md states these.
const (
	// defaultLogTail is kept before a snapshot, for members that are only a little behind.
	defaultLogTail = 8 << 20
	// The leader keeps more for those that it hears from, up to this beyond what a snapshot would send.
	spareHold       = 256 << 20
	holdFor   ticks = 100

	maxSending = 4
)

// replica lets the storage take snapshots.
type replica struct{ *Group }

func (r replica) Pause(freeze func(state []byte)) (index uint64, _ error) {
	r.applier.Lock()
	defer r.applier.Unlock()
	if r.torn == nil {
		freeze(codec.Append(nil, r.state.code))
	}
	return r.state.index, r.torn
}

func (r replica) Release(index uint64) (keep uint64) {
	mostHeld := spareHold + uint64(r.Keyspace.UsedMemory())
	r.drive(func() {
		keep = r.log.reachingBack(index, r.LogTail)
		oldest := r.log.reachingBack(r.log.last(), mostHeld)
		r.eachFollower(func(id uint64, progress tracker.Progress) {
			needs := progress.Next - 1
			if progress.State == tracker.StateReplicate {
				needs = progress.Match
			}
			if needs >= oldest && r.silence(id) < holdFor {
				keep = min(keep, needs)
			}
		})
		r.log.cut(keep)
	})
	return keep
}

// sendSnapshot sends Raft's message with the group's state in it, and then the filters, straight from the disk.
func (g *Group) sendSnapshot(m *raftpb.Message) {
	select {
	case g.sending <- struct{}{}:
	case <-g.ctx.Done():
		return
	}
	began := time.Now()
	address, route := g.locate(m.GetTo())
	err := g.upload(address, route, m)
	<-g.sending
	outcome := raft.SnapshotFinish
	if err == nil {
		g.Logger.Info("sent a snapshot", "to", address, "took", time.Since(began).Round(time.Millisecond))
	} else if outcome = raft.SnapshotFailure; g.pause(g.ctx, electionAfter) {
		g.Logger.Warn("could not send a snapshot", "to", address, "error", err)
	}
	g.drive(func() { g.node.ReportSnapshot(m.GetTo(), outcome) })
}

func (g *Group) upload(address string, route wire.Route, m *raftpb.Message) error {
	state, filters, err := g.disk.Export()
	if err != nil {
		return err
	}
	defer filters.Close()
	var head bytes.Buffer
	m.Snapshot = &raftpb.Snapshot{Data: state}
	if _, err := protodelim.MarshalTo(&head, m); err != nil {
		return err
	}
	return g.client.Upload(g.ctx, address, snapshotPath, route, io.MultiReader(&head, filters), new(any))
}

// An arrival is a snapshot that is on disk, and not yet installed.
type arrival struct {
	state   state
	filters persist.Import
}

func (g *Group) receiveSnapshot(_ context.Context, route wire.Route, body io.Reader) (any, error) {
	if !g.receiving.TryLock() {
		return nil, errors.New("another snapshot is arriving")
	}
	defer g.receiving.Unlock()
	g.Logger.Info("receiving a snapshot", "from", route.Address)
	input, m, a := bufio.NewReader(body), new(raftpb.Message), new(arrival)
	err := protodelim.UnmarshalOptions{MaxSize: math.MaxInt32}.UnmarshalFrom(input, m) // the state may hold parts of large writes
	if err == nil {
		err = codec.Decode(m.GetSnapshot().GetData(), a.state.code)
	}
	if err == nil {
		a.filters, err = g.disk.Import(m.GetSnapshot().GetData(), input)
	}
	if err != nil {
		g.Logger.Warn("could not receive a snapshot", "from", route.Address, "error", err)
		return nil, err
	}
	m.Snapshot = a.state.snapshot()
	g.drive(func() {
		g.arrived = a
		g.step(m)
	})
	var unwanted *arrival
	if g.drive(func() { unwanted, g.arrived = g.arrived, nil }); unwanted != nil {
		unwanted.filters.Discard()
	}
	return nil, nil
}

// takeArrival follows Raft's acceptance of a snapshot, if there is one.
func (g *Group) takeArrival(accepted *raftpb.Snapshot) (a *arrival) {
	if !raft.IsEmptySnap(accepted) {
		a, g.arrived = g.arrived, nil
		g.restoring = a.state.index
	}
	return a
}

func (g *Group) install(a *arrival) error {
	err := a.filters.Install(func(replaceFilters func() error) error {
		g.applier.Lock()
		defer g.applier.Unlock()
		if g.torn = replaceFilters(); g.torn != nil {
			return g.torn
		}
		g.drive(func() {
			g.state = a.state
			g.log.reset(a.state.index, a.state.term)
			g.finishRounds()
		})
		return nil
	})
	if err != nil {
		return fmt.Errorf("installing a snapshot: %w", err)
	}
	g.Logger.Info("installed a snapshot")
	if used, limit := g.Keyspace.UsedMemory(), g.Keyspace.MaxMemory(); used > limit {
		g.Logger.Warn("the group's filters take more than this node's maxmemory", "used", used, "maxmemory", limit)
	}
	return nil
}
