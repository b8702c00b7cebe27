package group

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/weir/weir/filter"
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
	defer keyspace.Close()
	defer func() { err = errors.Join(err, store.Close()) }()
	g := New(Config{Store: store, Keyspace: keyspace, Logger: slog.New(slog.DiscardHandler)})
	g.halt(persist.ErrClosed) // so that Raft does nothing
	if g.disk, err = store.RecoverMember(ctx, keyspace); err != nil {
		return 0, err
	}
	if g.disk.Self == nil {
		return 0, errors.New("the directory does not belong to a member of a group")
	}
	if _, err := g.load(ctx); err != nil {
		return 0, err
	}
	if g.state.index == 0 {
		return 0, errors.New("this member never received the group's filters")
	}
	return g.log.last(), g.discharge()
}

// discharge takes no snapshot on the way, as entries that were never committed
// must not stay applied in a directory that is still a member's.
func (g *Group) discharge() error {
	return g.disk.Discharge(func() error {
		for g.state.index < g.log.last() {
			entries, err := g.log.Entries(g.state.index+1, g.log.last()+1, maxInFlight)
			if err == nil {
				err = g.apply(entries, nil)
			}
			if err != nil {
				return err
			}
		}
		g.Keyspace.Apply(g.Keyspace.Index()+1, &filter.Entry{Mutations: []filter.Mutation{&filter.DistrustAll{}}}, nil)
		return nil
	})
}
