package server

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group"
	"github.com/weir/weir/server/schedule"
)

// GroupConfig makes a node a member of a group.
type GroupConfig struct {
	// Listen is where to listen for the other members. Options.Address follows from it, if empty.
	Listen string
	group.Options
}

func (n *Node) listenToGroup() (err error) {
	config := *n.config.Group
	if n.groupListener, err = net.Listen("tcp", config.Listen); err != nil {
		return fmt.Errorf("--group-listen: %w", err)
	}
	if config.Address == "" {
		config.Address, err = advertised(config.Listen, n.groupListener.Addr().(*net.TCPAddr))
	}
	n.config.Group = &config
	return err
}

// GroupAddr is where a member listens to its group.
func (n *Node) GroupAddr() string { return n.groupListener.Addr().String() }

// advertised keeps a name that was given, as its address may change.
func advertised(given string, bound *net.TCPAddr) (string, error) {
	host, _, err := net.SplitHostPort(given)
	if bound.IP.IsUnspecified() {
		host, err = os.Hostname()
	}
	return net.JoinHostPort(host, strconv.Itoa(bound.Port)), err
}

func (n *Node) newGroup() *group.Group {
	return group.New(group.Config{
		Options: n.config.Group.Options, Store: n.Store, Keyspace: n.Keyspace, Logger: n.config.Logger, Version: n.config.Version,
		OnCutOff: func() { n.Server.CutOff() }, OnFailure: func(err error) { n.fail(failure{err}) },
	})
}

func (n *Node) joinGroup() error {
	n.config.Logger.Info("listening to the group", "address", n.GroupAddr())
	if err := n.Group.Start(n.stopping, newEvictingListener(n.groupListener, n.connections.group)); err != nil {
		return err
	}
	n.chores.Go(func() { n.Rebuilds.Sweep(n.stopping, n.Group.Gone) })
	return nil
}

// startSchedule waits for the group if a declared filter is missing or incomplete,
// as it must be unbuilt before any client can look.
func (n *Node) startSchedule() (err error) {
	const retry = 100 * time.Millisecond
	server := schedule.Server{Keyspace: n.Keyspace, Jobs: n.Rebuilds, Logger: n.config.Logger, Defaults: n.Server.NewSettings}
	if n.Group != nil {
		server.Left = n.Group.Left
	}
	for {
		n.Scheduler, err = schedule.Start(server, n.config.Filters)
		if !filter.Unreachable(err) {
			return err
		}
		select {
		case <-time.After(retry):
		case <-n.stopping.Done():
			return n.stopping.Err()
		}
	}
}
