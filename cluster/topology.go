package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"net"
	"slices"
	"strconv"

	"github.com/weir/weir/internal/hashslot"
)

// Node is a server as clients are told of it.
type Node struct {
	Address string
	Health  Health
	// Failed means that it is certain not to serve, or has not for so long that no client need try it.
	Failed bool
	IsSelf bool
}

// ID has the form of a Redis node's. It follows from the address, so every node gives the same one.
func (n Node) ID() string {
	digest := sha256.Sum256([]byte(n.Address))
	return hex.EncodeToString(digest[:20])
}

// HostPort splits the address.
func (n Node) HostPort() (host string, port int) {
	host, digits, _ := net.SplitHostPort(n.Address)
	port, _ = strconv.Atoi(digits)
	return host, port
}

// Endpoint is the address as Redis writes it, with no brackets around an IPv6 host.
func (n Node) Endpoint() string {
	host, port := n.HostPort()
	return host + ":" + strconv.Itoa(port)
}

// Nodes lists a shard's nodes as they were last probed. The first is its master: the
// leader, or failing that the fittest, as every member of a group takes writes.
func (c *Cluster) Nodes(shard *Shard) []Node {
	nodes := c.peers.describe(c.addresses(shard), c.config.Address, c.instance)
	slices.SortStableFunc(nodes, func(a, b Node) int { return int(b.Health - a.Health) })
	return nodes
}

// addresses come from the file, or without one from the group.
func (c *Cluster) addresses(shard *Shard) []string {
	if c.Divided() {
		return shard.Nodes
	}
	addresses := c.peers.voterAddresses()
	if !slices.Contains(addresses, c.config.Address) {
		addresses = append(addresses, c.config.Address)
	}
	return addresses
}

// Served is a shard as clients are told of it.
type Served struct {
	Slots hashslot.Set
	// Nodes start with the master.
	Nodes []Node
	IsOwn bool
}

// Topology is the whole cluster as one node sees it.
type Topology struct {
	Shards []Served
	// Self is this node, which is among no shard's nodes if the file does not list it.
	Self Node
	// Lacking counts the slots that ought to be on this shard and are not. They
	// are listed as its own, so that clients come here and are told what is wrong.
	Lacking int
}

// Topology describes the cluster at this moment.
func (c *Cluster) Topology() Topology {
	l, table := c.layout.Load(), c.config.Keyspace.Slots()
	t := Topology{Shards: make([]Served, len(l.Shards)), Self: Node{Address: c.config.Address, Health: c.config.Health(), IsSelf: true}}
	c.peers.setOwnHealth(t.Self.Health)
	served := map[*Shard]*Served{}
	for i, shard := range l.Shards {
		t.Shards[i], served[shard] = Served{Nodes: c.Nodes(shard), IsOwn: shard == l.own}, &t.Shards[i]
		if self := slices.IndexFunc(t.Shards[i].Nodes, func(n Node) bool { return n.IsSelf }); self >= 0 {
			t.Self = t.Shards[i].Nodes[self]
		}
	}
	for slot := range hashslot.Count {
		owner := c.owner(l, table, slot)
		if owner == nil {
			owner = l.own
			t.Lacking++
		}
		served[owner].Slots.Add(slot)
	}
	return t
}
