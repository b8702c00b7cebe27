package share

import (
	"os"
	"slices"
	"time"
)

// A server that is killed leaves headers that stay current for up to a term:
//
//  1. The server renews a header, and is killed.
//  2. Another starts, and acknowledges an add.
//  3. A client misses that add in the old memory, and its header says that "absent" stands.
//
// So the first leaves marker files, and the second waits. They need no fsync, as a power cut ends the clients too.

func (h *Hub) leaveMarkers() error {
	for _, path := range h.options.Markers {
		marker, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
		if err != nil {
			return err
		}
		_ = marker.Close() // nothing was written
	}
	return nil
}

func (h *Hub) removeMarkers() {
	for _, path := range h.options.Markers {
		_ = os.Remove(path) // one that stays costs the next start a term
	}
}

// AwaitPredecessor returns once no memory of an earlier server can be current. Call it with the
// directory locked and the socket bound, before any Open and before the node takes part in any write.
func (h *Hub) AwaitPredecessor() {
	exists := func(path string) bool {
		_, err := os.Lstat(path)
		return err == nil
	}
	if slices.ContainsFunc(h.options.Markers, exists) {
		time.Sleep(term)
		h.removeMarkers()
	}
}
