package command

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weir/weir/cluster"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/hashslot"
	"github.com/weir/weir/protocol/resp"
)

func clusterCommands() []*Command {
	describing := func(usage, summary string, write func(*Session, cluster.Topology)) *Command {
		// A group's status takes its lock, so the topology is gathered before the keyspace's.
		return &Command{Usage: usage, Summary: summary, Flags: WhileLoading, Prepare: func(s *Session, _ [][]byte) (Handler, error) {
			topology := s.env.Cluster.Topology()
			return func(s *Session, _ filter.View, _ [][]byte) error {
				write(s, topology)
				return nil
			}, nil
		}}
	}
	return []*Command{{
		Usage: "CLUSTER subcommand...", Flags: needsCluster,
		Summary: "Describes the cluster. Without `--cluster` it fails as on a standalone Redis, which is how clients tell.",
		Subcommands: []*Command{
			describing("SLOTS", "Gives each range of slots with its master, and the other nodes that can serve it.", writeSlots),
			describing("SHARDS", "Gives each shard's slots and nodes.", writeShards),
			describing("NODES", "Gives the same as text, with a line for each node.", writeNodes),
			describing("INFO", "Says whether this node can serve all its slots, and counts slots and nodes.", writeClusterInfo),
			describing("MYID", "Gives this node's id.", func(s *Session, t cluster.Topology) { s.Out.String(t.Self.ID()) }),
			{Usage: "KEYSLOT name", Summary: "Gives the slot of a key.", Flags: WhileLoading, Read: keySlot},
			{Usage: "COUNTKEYSINSLOT slot", Summary: "Counts this shard's keys in a slot, by visiting every key.", Flags: costly | listsKeys, Read: keysInSlot},
			{Usage: "GETKEYSINSLOT slot count", Summary: "Lists some of those keys.", Flags: costly | listsKeys, Read: keysInSlot},
		},
	}, {
		Usage: "ASKING", Summary: "Does nothing. Clients send it after `ASK`.", Flags: needsCluster | WhileLoading,
		Read: func(s *Session, _ filter.View, _ [][]byte) error { return s.OKUnless(nil) },
	}, shardCommand()}
}

// Mode is the server's, in the words of HELLO and INFO.
func (e *Env) Mode() string {
	if e.Cluster != nil {
		return "cluster"
	}
	return "standalone"
}

func writeSlots(s *Session, t cluster.Topology) {
	type row struct {
		hashslot.Range
		nodes []cluster.Node
	}
	var rows []row
	for _, shard := range t.Shards {
		replicas := slices.DeleteFunc(slices.Clone(shard.Nodes[1:]), func(n cluster.Node) bool { return !n.Health.Serves() })
		nodes := slices.Concat(shard.Nodes[:1], replicas)
		for _, r := range shard.Slots.Ranges() {
			rows = append(rows, row{r, nodes})
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return a.First - b.First })
	s.Out.Array(len(rows))
	for _, r := range rows {
		s.Out.Array(2 + len(r.nodes))
		s.Out.Value(r.First)
		s.Out.Value(r.Last)
		for _, node := range r.nodes {
			host, port := node.HostPort()
			s.writeList(host, port, node.ID(), func() { s.Out.Map(0) })
		}
	}
}

func (s *Session) writeList(values ...any) {
	s.Out.Array(len(values))
	for _, value := range values {
		s.Out.Value(value)
	}
}

func writeShards(s *Session, t cluster.Topology) {
	s.Out.Array(len(t.Shards))
	for _, shard := range t.Shards {
		var bounds, nodes []any
		for _, r := range shard.Slots.Ranges() {
			bounds = append(bounds, r.First, r.Last)
		}
		for i, node := range shard.Nodes {
			nodes = append(nodes, func() { writeShardNode(s, node, i == 0) })
		}
		s.Out.Fields(
			resp.Field{Name: "slots", Value: func() { s.writeList(bounds...) }},
			resp.Field{Name: "nodes", Value: func() { s.writeList(nodes...) }},
		)
	}
}

func writeShardNode(s *Session, node cluster.Node, isMaster bool) {
	host, port := node.HostPort()
	portField, role, health := "port", "replica", "online"
	if s.env.Cluster.SpeaksTLS() {
		portField = "tls-port"
	}
	if isMaster {
		role = "master"
	}
	switch {
	case isMaster && !node.Failed: // go-redis would not even try one that has started since its last probe
	case node.Health == cluster.Down:
		health = "fail"
	case node.Health == cluster.Behind:
		health = "loading"
	}
	s.Out.Fields(
		resp.Field{Name: "id", Value: node.ID()},
		resp.Field{Name: portField, Value: port},
		resp.Field{Name: "ip", Value: host},
		resp.Field{Name: "endpoint", Value: host},
		resp.Field{Name: "role", Value: role},
		resp.Field{Name: "replication-offset", Value: replicationOffset(node)},
		resp.Field{Name: "health", Value: health},
	)
}

// replicationOffset says only whether a node has its shard's data. Lettuce reads from no replica whose offset is 0.
func replicationOffset(node cluster.Node) int {
	if node.Health.Serves() {
		return 1
	}
	return 0
}

func writeNodes(s *Session, t cluster.Topology) {
	var text strings.Builder
	for _, shard := range t.Shards {
		nodes := shard.Nodes
		if shard.IsOwn && !slices.Contains(nodes, t.Self) {
			nodes = append(nodes, t.Self)
		}
		for i, node := range nodes {
			flags := NamesIf(Flagged{"myself", node == t.Self}, Flagged{"master", i == 0}, Flagged{"slave", i > 0}, Flagged{"fail", node.Failed})
			master, link, slots := nodes[0].ID(), "connected", ""
			if node.Health == cluster.Down {
				link = "disconnected"
			}
			if i == 0 {
				master = "-"
				for _, r := range shard.Slots.Ranges() {
					slots += " " + r.String()
				}
			}
			// There is no bus, and so no port for it, no pings and no epochs.
			fmt.Fprintf(&text, "%s %s@0 %s %s 0 0 0 %s%s\n", node.ID(), node.Endpoint(), strings.Join(flags, ","), master, link, slots)
		}
	}
	s.Out.Text(text.String())
}

func writeClusterInfo(s *Session, t cluster.Topology) {
	state, failed, nodes, size := "ok", 0, 0, 0
	if t.Lacking > 0 || !t.Self.Health.Serves() {
		state = "fail"
	}
	for _, shard := range t.Shards {
		nodes, size = nodes+len(shard.Nodes), size+min(1, shard.Slots.Len())
		if shard.Nodes[0].Failed {
			failed += shard.Slots.Len()
		} else if shard.IsOwn {
			failed += t.Lacking
		}
	}
	s.Out.Text(fmt.Sprintf("cluster_state:%s\r\ncluster_slots_assigned:%d\r\ncluster_slots_ok:%d\r\ncluster_slots_pfail:0\r\ncluster_slots_fail:%d\r\n"+
		"cluster_known_nodes:%d\r\ncluster_size:%d\r\ncluster_current_epoch:0\r\ncluster_my_epoch:0\r\n",
		state, hashslot.Count, hashslot.Count-failed, failed, nodes, size))
}

func keySlot(s *Session, _ filter.View, args [][]byte) error {
	s.Out.Value(hashslot.Of(args[2]))
	return nil
}

// keysInSlot lists the keys if it is given a count, and otherwise counts them.
func keysInSlot(s *Session, v filter.View, args [][]byte) error {
	slot, most, lists := 0, math.MaxInt, len(args) > 3
	err := ParseIn(&slot, args[2], Interval{0, hashslot.Count - 1}, errNotInteger, "ERR Invalid slot")
	if err == nil && lists {
		err = ParseIn(&most, args[3], Interval{0, math.MaxInt64}, errNotInteger, "ERR Invalid slot or number of keys")
	}
	if err != nil {
		return err
	}
	var names []string
	filters, _ := v.Scan(0, 0, math.MaxInt)
	for f := range filters {
		if name := f.Key().Name; len(names) < most && hashslot.Of(name) == slot {
			names = append(names, name)
		}
	}
	if lists {
		s.Out.Strings(names...)
	} else {
		s.Out.Value(len(names))
	}
	return nil
}
