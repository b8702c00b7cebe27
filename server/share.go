package server

import (
	"path/filepath"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/server/share"
)

// newHub marks both the directory and the socket, as the next server may take over either without the other.
func (n *Node) newHub() *share.Hub {
	var markers []string
	if n.config.FS == nil {
		markers = append(markers, filepath.Join(n.config.Dir, "shared"))
	}
	if n.config.UnixSocket != "" {
		markers = append(markers, n.config.UnixSocket+".shared")
	}
	return share.New(share.Options{
		Keyspace: n.Keyspace, Markers: markers, MaxFiles: n.connections.sharedFiles,
		CurrentUntil: func(key filter.Key) clock.Time { return n.Server.CurrentUntil(key) }, // The server is made after the hub.
	})
}
