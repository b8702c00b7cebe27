package server

import (
	"errors"
	"os"
	"sync"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/server/fence"
	"github.com/weir/weir/server/schedule"
)

// declared holds the filters that a node's file and flags declare.
type declared struct {
	mu      sync.Mutex
	filters []schedule.Filter
	// own chooses those of them that are for this node's shard.
	own func([]schedule.Filter) ([]schedule.Filter, error)
	// scheduler is nil until Load, and on a member for as long as its keyspace is withheld.
	scheduler *schedule.Scheduler
}

func (d *declared) start(server schedule.Server) (_ *schedule.Scheduler, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	own, err := d.own(d.filters)
	if err != nil {
		return nil, err
	}
	d.scheduler, err = schedule.Start(server, own)
	return d.scheduler, err
}

// replace changes nothing if it fails.
func (d *declared) replace(filters []schedule.Filter) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.schedule(filters); err != nil {
		return err
	}
	d.filters = filters
	return nil
}

// refresh follows a change of the shard's slots.
func (d *declared) refresh() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.schedule(d.filters)
}

func (d *declared) schedule(filters []schedule.Filter) error {
	if d.scheduler == nil {
		return nil
	}
	own, err := d.own(filters)
	if err != nil {
		return err
	}
	return d.scheduler.Replace(own)
}

func (d *declared) stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.scheduler != nil {
		d.scheduler.Stop()
	}
}

// startSchedule makes the node's declarations, and then opens its keyspace. It also starts
// the fences, which a member sends for the followed keys whether or not it declares them.
func (n *Node) startSchedule() error {
	server := schedule.Server{Keyspace: n.Keyspace, Jobs: n.Rebuilds, Logger: n.config.Logger, Defaults: n.Server.NewSettings, Failing: n.gate.Failing}
	fences := fence.Config{
		Logger: n.config.Logger, Marks: n.Server.Leases(),
		OnDoubt: func(key filter.Key) { n.Server.Tracker.Invalidate(key.Name) },
	}
	if n.Group != nil {
		server.Left, server.IsSidecar, fences.Group = n.Group.Left, n.config.Group.Sidecar, n.Group
	}
	scheduler, err := n.declared.start(server)
	if err != nil {
		return err
	}
	fences.Send = scheduler.Fence
	n.chores.Go(func() { n.gate.Run(n.stopping, fences) })
	n.Keyspace.Withhold(false)
	return nil
}

// Declare replaces the node's declarations. If it fails, they stay as they were.
func (n *Node) Declare(filters []schedule.Filter) error { return n.declared.replace(filters) }

// Reload reads the configuration file again. A bad one changes nothing.
func (n *Node) Reload() error {
	if n.config.Reread == nil {
		return errors.New("the server was started without --config")
	}
	filters, err := n.config.Reread()
	if err != nil {
		return err
	}
	if n.config.RereadLayout != nil {
		return n.reloadWithLayout(filters)
	}
	return n.Declare(filters)
}

func (n *Node) reloadUntilStopped(requests <-chan os.Signal) {
	for {
		select {
		case <-requests:
		case <-n.stopping.Done():
			return
		}
		if err := n.Reload(); err != nil {
			n.config.Logger.Error("the configuration was not reloaded, and stays as it was", "error", err)
		} else {
			n.config.Logger.Info("reloaded the configuration")
		}
	}
}
