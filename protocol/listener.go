package protocol

import "github.com/weir/weir/filter"

// listener passes the keyspace's changes on to those who wait for them.
type listener struct{ *Server }

func (l listener) Changed(key filter.Key) { l.tracker.invalidate(key.Name) }

func (l listener) Replaced(key filter.Key) { l.leases.Replaced(key) }

func (l listener) Offered(key filter.Key, items [][]byte) { l.leases.Offered(key, items) }

func (l listener) Flushed(first, last uint8) {
	l.leases.Flushed(first, last)
	l.tracker.invalidateAll()
}
