package server

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/group"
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
		Endpoint: n.endpoint(),
		OnCutOff: func() { n.Server.CutOff() }, OnFailure: func(err error) { n.fail(failure{err}) }, Answer: n.gate.Answer,
	})
}

// joinGroup withholds the keyspace from clients until the node is a member and has made its declarations,
// as a filter that is missing or incomplete must be unbuilt before anyone looks. If that cannot be
// done at once it goes on in the background, and meanwhile the node answers as one that is cut off.
func (n *Node) joinGroup() error {
	n.Keyspace.Withhold(true)
	n.Rebuilds.Pace = n.Group.Pace
	n.config.Logger.Info("listening to the group", "address", n.GroupAddr())
	if err := n.Group.Start(n.stopping, newEvictingListener(n.groupListener, n.connections.group)); err != nil {
		return err
	}
	n.chores.Go(func() { n.Rebuilds.Sweep(n.stopping, n.Group.Gone) })
	select {
	case <-n.Group.Joined():
		if err := n.startSchedule(); !filter.Unreachable(err) {
			return err
		}
	default:
	}
	n.declaring.Go(func() {
		if err := n.retrySchedule(); err != nil {
			n.fail(failure{err})
		}
	})
	return nil
}

// retrySchedule returns once the schedule has started or the node is stopping.
func (n *Node) retrySchedule() error {
	const retry = 100 * time.Millisecond
	select {
	case <-n.Group.Joined():
	case <-n.stopping.Done():
	}
	for n.stopping.Err() == nil {
		if err := n.startSchedule(); !filter.Unreachable(err) {
			return err
		}
		select {
		case <-time.After(retry):
		case <-n.stopping.Done():
		}
	}
	return nil
}

// InitGroup founds a group, and returns once the node serves clients. See [group.Group.Init].
func (n *Node) InitGroup(ctx context.Context) error {
	if err := n.Group.Init(ctx); err != nil {
		return err
	}
	n.declaring.Wait()
	_ = n.Group.Confirm() // the group is founded, even if a slow disk keeps it from being current yet
	return n.Failure()
}

// member is the node's group as its clients see it: cut off for as long as the keyspace is withheld.
type member struct {
	*group.Group
	node *Node
}

func (m member) Init(ctx context.Context) error { return m.node.InitGroup(ctx) }

func (m member) CutOff() bool { return m.node.Keyspace.Withheld() || m.Group.CutOff() }

func (m member) Status() group.MemberStatus {
	status := m.Group.Status()
	if m.node.Keyspace.Withheld() {
		status.Current, status.Ready = false, false
	}
	return status
}
