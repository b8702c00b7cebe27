package group

import (
	"context"
	"errors"
	"math"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group/raftlog"
	"github.com/weir/weir/persist"
)

// Recover makes a stopped member's directory a lone server's, with every write
// in its log, committed or not. No filter is trusted, as the lost majority may
// have acknowledged more. It returns the log's last position.
func Recover(ctx context.Context, options persist.Options) (last uint64, err error) {
	store, err := persist.OpenExisting(options)
	if err != nil {
		return 0, err
	}
	keyspace := filter.New(store, math.MaxInt64, time.Now)
	keyspace.SetInterpreter(options.Interpreter)
	defer keyspace.Close()
	defer func() { err = errors.Join(err, store.Close()) }()
	disk, err := store.RecoverMember(ctx, keyspace)
	if err != nil {
		return 0, err
	}
	if disk.Self == nil {
		return 0, errors.New("the directory does not belong to a member of a group")
	}
	thisBuild := build{level: filter.NewestLevel}
	stored, err := loadRecords(disk, thisBuild, 0)
	if err != nil {
		return 0, err
	}
	if stored.state.index == 0 {
		return 0, errors.New("this member never received the group's filters")
	}
	applier := &applier{keyspace: keyspace, state: stored.state, disk: disk, build: thisBuild, observer: noObserver{}}
	// No snapshot is taken on the way, as entries that were never committed
	// must not stay applied in a directory that is still a member's.
	return stored.log.Last(), disk.LeaveGroup(func() error { return applyAndDistrust(applier, stored.log) })
}

func applyAndDistrust(a *applier, log *raftlog.Log) error {
	for a.state.index < log.Last() {
		entries, err := log.Entries(a.state.index+1, log.Last()+1, maxInFlight)
		if err != nil {
			return err
		}
		if err := a.apply(entries, nil); err != nil {
			return err
		}
	}
	a.keyspace.Apply(a.keyspace.Index()+1, &filter.Entry{Mutations: []filter.Mutation{&filter.DistrustAll{OutdatesExports: true}}}, nil)
	return nil
}

// noObserver lets an applier run without Raft.
type noObserver struct{}

func (noObserver) drive(act func())                                     { act() }
func (noObserver) proposalBegins(*proposal) []*write                    { return nil }
func (noObserver) changeApplied(uint64, change, *raftpb.ConfChangeType) {}
func (noObserver) entryApplied()                                        {}
func (noObserver) snapshotInstalled()                                   {}
func (noObserver) deliver([]*raftpb.Message)                            {}
