//go:build linux

package main

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/weir/weir/bench/rig"
	"github.com/weir/weir/internal/testing/launch"
)

// group is its members, the first of which leads unless it has failed.
type group struct {
	rig       *rig.Rig
	members   []*rig.Server
	addresses []string
}

// startVoters puts the first on one core, and the other two on another or the same.
func (b bench) startVoters(ctx context.Context, first, others rig.Core) (*group, error) {
	g := &group{rig: b.rig}
	for _, core := range []rig.Core{first, others, others} {
		if _, err := g.add(ctx, core, false); err != nil {
			return nil, err
		}
	}
	return g, await(ctx, g.members[0], "group_voters:3")
}

// add returns once the new member is current.
func (g *group) add(ctx context.Context, core rig.Core, sidecar bool, args ...string) (*rig.Server, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	return g.addAt(ctx, core, address, append(args, fmt.Sprint("--sidecar=", sidecar))...)
}

// addFarSidecar adds one that is delay away from the voters. Only its own address can be
// given a delay, as the voters' serve each other too, so the way there takes the whole round trip.
func (g *group) addFarSidecar(ctx context.Context, delay time.Duration, args ...string) (*rig.Server, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	delayed, err := delayTo(ctx, address, 2*delay)
	if err != nil {
		return nil, err
	}
	return g.addAt(ctx, rig.ServerCore, address, append(args, "--sidecar", "--group-advertise", delayed)...)
}

func freeAddress() (string, error) {
	port, err := launch.FreePort()
	return net.JoinHostPort("127.0.0.1", port), err
}

func (g *group) addAt(ctx context.Context, core rig.Core, address string, args ...string) (*rig.Server, error) {
	args = append(args, "--group-listen", address, "--join", strings.Join(g.addresses[:min(3, len(g.addresses))], ","))
	server, err := g.rig.StartWith(rig.Weir, rig.Placement{Core: core, Args: args})
	if err != nil {
		return nil, err
	}
	if len(g.members) == 0 {
		if err := server.InitGroup(); err != nil {
			return nil, err
		}
	}
	g.members, g.addresses = append(g.members, server), append(g.addresses, address)
	return server, await(ctx, server, "group_state:current")
}

func says(ctx context.Context, server *rig.Server, text string) bool {
	return strings.Contains(server.Do(ctx, "INFO", "replication").String(), text)
}

func await(ctx context.Context, server *rig.Server, text string) error {
	return awaitUntil(ctx, server, text, func() bool { return says(ctx, server, text) })
}

func awaitUntil(ctx context.Context, server *rig.Server, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for !done() {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w:\n%s", what, ctx.Err(), server.Log())
		}
	}
	return nil
}

// startReplicatedRedis returns a primary with two replicas, which all fsync each write.
func (b bench) startReplicatedRedis(ctx context.Context) (primary *rig.Server, _ error) {
	for range 3 {
		args := []string{"--appendonly", "yes", "--appendfsync", "always", "--repl-diskless-sync-delay", "0"}
		if primary != nil {
			args = append(args, "--replicaof", "127.0.0.1", primary.Port())
		}
		server, err := b.rig.StartWith(rig.RedisBloom, rig.Placement{Args: args})
		if err == nil && primary != nil {
			err = await(ctx, server, "master_link_status:up")
		} else {
			primary = server
		}
		if err != nil {
			return nil, err
		}
	}
	return primary, nil
}
