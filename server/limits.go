package server

import (
	"fmt"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/memory"
	"github.com/weir/weir/persist"
)

// Storage must always find a free file descriptor, as Pebble cannot survive without one.
// Anyone who can reach a port can open connections, so each kind gets a fixed share.
const (
	// miscDescriptors are for the standard streams, the listeners, the runtime and rebuilds' sources.
	miscDescriptors = 32
	// refusedConnections are accepted beyond maxclients, to be told that the server is full.
	refusedConnections = 16
	metricsConnections = 16
	// maxGroupConnections allows a few from each member of the largest group.
	maxGroupConnections = 4096
	// maxSharedFiles hold filters that clients on this host read directly, one file for each layer.
	maxSharedFiles = 4096
)

// connectionLimits are the most connections of each kind at once.
type connectionLimits struct {
	clients int
	group   int // from other members; as many descriptors again are kept for connections to them
	// sharedFiles is the most descriptors for shared memory.
	sharedFiles int
}

// shareDescriptors divides the process's limit on open files.
func (c Config) shareDescriptors(limit int) (connectionLimits, error) {
	var shares connectionLimits
	spare := limit - persist.MaxOpenFiles - miscDescriptors - refusedConnections
	if c.MetricsAddr != "" {
		spare -= metricsConnections
	}
	if c.Group != nil {
		shares.group = min(spare/6, maxGroupConnections)
	}
	const minSpare = 48
	if spare < minSpare {
		return shares, fmt.Errorf("the limit on open files is %d, and weir needs at least %d; raise it with ulimit -n, or LimitNOFILE in systemd",
			limit, limit-spare+minSpare)
	}
	if c.UnixSocket != "" {
		shares.sharedFiles = min(spare/8, maxSharedFiles)
	}
	shares.clients = min(c.MaxClients, spare-2*shares.group-shares.sharedFiles)
	return shares, nil
}

// fitToProcess lowers the settings that the process's resource limits would not allow.
func (n *Node) fitToProcess() error {
	config := &n.config
	if ceiling := memory.Ceiling(); config.MaxMemory > ceiling {
		config.Logger.Warn("lowering maxmemory to what this process may map; see ulimit -v, ulimit -d and vm.overcommit_memory",
			"asked", humanize.IBytes(uint64(config.MaxMemory)), "maxmemory", humanize.IBytes(uint64(ceiling)))
		config.MaxMemory = ceiling
	}

	var files syscall.Rlimit // Go has already raised this as far as it may.
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	if err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	n.connections, err = config.shareDescriptors(int(min(files.Cur, 1<<30)))
	if err != nil {
		return err
	}
	if n.connections.clients < config.MaxClients {
		config.Logger.Warn("lowering maxclients to fit the limit on open files; see ulimit -n",
			"asked", config.MaxClients, "maxclients", n.connections.clients, "open_files", files.Cur)
		config.MaxClients = n.connections.clients
	}
	return nil
}
