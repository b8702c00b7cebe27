package protocol

import "github.com/weir/weir/filter"

// listener passes the keyspace's changes on to those who wait for them.
type listener struct{ *Server }

func (l listener) Changed(key filter.Key) { l.tracker.invalidate(key.Name) }

func (l listener) Replaced(filter.Key) {}

func (l listener) Offered(filter.Key, [][]byte) {}

func (l listener) Flushed(_, _ uint8) { l.tracker.invalidateAll() }
