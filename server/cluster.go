package server

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/server/schedule"
)

// redeclareEvery is how soon a member follows a move of slots that went through another.
const redeclareEvery = 250 * time.Millisecond

// endpoint is where clients reach the node over TCP, or "".
func (n *Node) endpoint() string {
	if n.config.Cluster != nil && n.config.Cluster.Address != "" {
		return n.config.Cluster.Address
	}
	if len(n.config.Bind) == 0 {
		return ""
	}
	bound := func(i int) *net.TCPAddr { return n.listeners[i].Addr().(*net.TCPAddr) }
	chosen := 0
	for i := range n.config.Bind {
		if bound(chosen).IP.IsLoopback() && !bound(i).IP.IsLoopback() {
			chosen = i
		}
	}
	port := strconv.Itoa(n.config.Port)
	if n.config.Group != nil && bound(chosen).IP.IsUnspecified() {
		host, _, _ := net.SplitHostPort(n.config.Group.Address)
		return net.JoinHostPort(host, port)
	}
	address, _ := advertised(net.JoinHostPort(n.config.Bind[chosen], port), bound(chosen))
	return address
}

// newCluster follows newGroup.
func (n *Node) newCluster() *cluster.Cluster {
	config := cluster.Config{Options: *n.config.Cluster, Keyspace: n.Keyspace, Health: n.health, TLS: n.config.TLS, Logger: n.config.Logger}
	config.Address = n.endpoint()
	if n.Group != nil {
		config.Voters = n.Group.VoterEndpoints
	}
	return cluster.New(config)
}

func (n *Node) health() cluster.Health {
	switch {
	case !n.Server.Available():
		return cluster.Behind
	case n.Group == nil:
		return cluster.Leading
	}
	switch status := n.Group.Status(); {
	case !status.Current:
		return cluster.Behind
	case status.Role == "leader":
		return cluster.Leading
	}
	return cluster.Current
}

// checkCluster fails unless a node can use a file's shards and filters.
func (c Config) checkCluster(layout *cluster.Layout, filters []schedule.Filter) error {
	if c.Cluster == nil {
		return cluster.CheckLayout(layout, "")
	}
	if i := slices.IndexFunc(filters, func(f schedule.Filter) bool { return f.Key.DB != 0 }); i >= 0 {
		return fmt.Errorf("filter %q is in database %d, and a cluster has only database 0", filters[i].Key.Name, filters[i].Key.DB)
	}
	return cluster.CheckLayout(layout, c.Cluster.Shard)
}

// ownFilters leaves out the filters of other shards' slots. A member first makes sure that it knows which those are.
func (n *Node) ownFilters(filters []schedule.Filter) ([]schedule.Filter, error) {
	if n.cluster == nil || !n.cluster.Divided() || len(filters) == 0 {
		return filters, nil
	}
	if n.Group != nil {
		if err := n.Group.Confirm(); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(filters), func(f schedule.Filter) bool { return !n.cluster.Expects(f.Key) }), nil
}

// joinCluster follows the load.
func (n *Node) joinCluster() {
	n.Keyspace.Read(func(v filter.View) {
		for db := uint8(1); db < filter.Databases; db++ {
			if keys, _ := v.Len(db); keys > 0 {
				n.config.Logger.Warn("a cluster has only database 0, so clients cannot reach these filters", "db", db, "filters", keys)
			}
		}
	})
	n.chores.Go(func() { n.cluster.Watch(n.stopping) })
	if n.cluster.Divided() {
		n.chores.Go(n.redeclareAsSlotsMove)
	}
}

func (n *Node) redeclareAsSlotsMove() {
	var declaredFor *filter.SlotTable
	for ticks := time.Tick(redeclareEvery); ; {
		select {
		case <-ticks:
		case <-n.stopping.Done():
			return
		}
		if table := n.Keyspace.Slots(); table != declaredFor && n.declared.refresh() == nil {
			declaredFor = table
		}
	}
}

// reloadWithLayout sets the layout first, as that decides which of the filters are this shard's.
func (n *Node) reloadWithLayout(filters []schedule.Filter) error {
	layout, err := n.config.RereadLayout()
	if err == nil {
		err = n.config.checkCluster(layout, filters)
	}
	if err != nil {
		return err
	}
	if n.cluster == nil {
		return n.Declare(filters)
	}
	old, _ := n.cluster.Layout()
	n.cluster.SetLayout(layout)
	err = n.Declare(filters)
	if err != nil {
		n.cluster.SetLayout(old)
	}
	return err
}
