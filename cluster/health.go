package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// docs/cluster.md states these.
const (
	probeEvery   = 250 * time.Millisecond
	probeTimeout = time.Second
	// failAfter is Redis's default for cluster-node-timeout.
	failAfter = 15 * time.Second
)

// Health says how fit a node is to be sent clients. Higher is fitter.
type Health int

// The degrees of health.
const (
	Down Health = iota
	// Behind is loading, catching up or cut off.
	Behind
	// Current is a member that does not lead.
	Current
	// Leading is a group's leader, or a lone server.
	Leading
)

var healthNames = []string{"down", "behind", "current", "leading"}

func (h Health) String() string { return healthNames[h] }

// Serves reports whether the node can answer every command.
func (h Health) Serves() bool { return h >= Current }

// A sighting is a node's answer to a probe.
type sighting struct {
	health   Health
	instance string
	// unfitSince is the time of the first probe in a row to find that it does not serve, or zero.
	unfitSince time.Time
}

// Report is this node's answer to a probe.
func (c *Cluster) Report() string { return c.config.Health().String() + " " + c.instance }

// peers is what was last learnt of the nodes.
type peers struct {
	mu        sync.Mutex
	own       Health
	sightings map[string]sighting // by address
	voters    map[string]string   // client addresses by member, where no file lists them
}

func (p *peers) describe(addresses []string, ownAddress, ownInstance string) []Node {
	p.mu.Lock()
	defer p.mu.Unlock()
	nodes := make([]Node, len(addresses))
	for i, address := range addresses {
		seen := p.sightings[address]
		nodes[i] = Node{Address: address, Health: seen.health, Failed: !seen.unfitSince.IsZero() && time.Since(seen.unfitSince) > failAfter}
		if address == ownAddress || seen.instance == ownInstance {
			nodes[i] = Node{Address: address, Health: p.own, Failed: !p.own.Serves(), IsSelf: true}
		}
	}
	return nodes
}

func (p *peers) setOwnHealth(health Health) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.own = health
}

func (p *peers) note(address string, seen sighting) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sightings == nil {
		p.sightings = map[string]sighting{}
	}
	if !seen.health.Serves() {
		seen.unfitSince = cmp.Or(p.sightings[address].unfitSince, time.Now())
	}
	p.sightings[address] = seen
}

// setVoters keeps the last address of a voter that is silent.
func (p *peers) setVoters(voters map[string]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, address := range voters {
		if address == "" {
			voters[id] = p.voters[id]
		}
	}
	maps.DeleteFunc(voters, func(_, address string) bool { return address == "" })
	p.voters = voters
}

func (p *peers) voterAddresses() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Compact(slices.Sorted(maps.Values(p.voters)))
}

// Watch probes the nodes until ctx ends.
func (c *Cluster) Watch(ctx context.Context) {
	probers := map[string]*prober{}
	for ctx.Err() == nil {
		probers = c.probeAll(ctx, probers)
		select {
		case <-time.After(probeEvery):
		case <-ctx.Done():
		}
	}
	for _, p := range probers {
		p.hangUp()
	}
}

// probeAll is given the last round's probers, and returns this one's.
func (c *Cluster) probeAll(ctx context.Context, last map[string]*prober) map[string]*prober {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	c.peers.setOwnHealth(c.config.Health())
	var probing sync.WaitGroup
	if !c.Divided() && c.config.Voters != nil {
		probing.Go(func() { c.peers.setVoters(c.config.Voters(ctx)) })
	}
	probers := map[string]*prober{}
	for _, shard := range c.layout.Load().Shards {
		for _, address := range c.addresses(shard) {
			if address == c.config.Address {
				continue
			}
			p := last[address]
			if p == nil {
				p = &prober{address: address, served: c.config.TLS, logger: c.config.Logger}
			}
			probers[address] = p
			delete(last, address)
			probing.Go(func() { c.peers.note(address, p.probe(ctx)) })
		}
	}
	for _, unlisted := range last {
		unlisted.hangUp()
	}
	probing.Wait()
	return probers
}
