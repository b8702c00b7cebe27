package protocol

import "sync/atomic"

// A state says how much a connection will still do. It only ever moves down this list.
type state uint32

const (
	serving state = iota
	// A draining connection answers the requests that it has read, and reads no more.
	draining
	// A closing connection takes no more requests, and sends the replies so far.
	closing
	// A broken connection has lost replies, so nothing more may run.
	broken
	// A connection that is handed off belongs to whoever stops the server.
	handedOff
)

// A reason says why a connection is stopping. Of two, the later in this list is kept.
type reason uint32

const (
	notStopping reason = iota
	clientAsked
	serverClosing
	// cacheAtRisk means that an invalidation might not reach the client.
	cacheAtRisk
	// failed covers a bad request, a failed handshake or write, and a panic.
	failed
	// An evicted connection's memory is about to be freed, so no other is closed on its account.
	evicted
	// A killed connection is left out of CLIENT LIST.
	killed
)

// lifecycle is a connection's state, and its reason for stopping. Any goroutine may use it.
type lifecycle struct{ current, cause atomic.Uint32 }

func (l *lifecycle) state() state { return state(l.current.Load()) }

func (l *lifecycle) reason() reason { return reason(l.cause.Load()) }

// stop moves on to a state. The reason is stored first, so whoever sees the state sees why.
func (l *lifecycle) stop(to state, why reason) {
	raise(&l.cause, uint32(why))
	raise(&l.current, uint32(to))
}

func raise(value *atomic.Uint32, to uint32) {
	for old := value.Load(); old < to; old = value.Load() {
		value.CompareAndSwap(old, to)
	}
}
