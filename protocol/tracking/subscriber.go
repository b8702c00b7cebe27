package tracking

import "github.com/weir/weir/protocol/resp"

// Sink is the way to a subscriber's client. Any goroutine may call it, and it must not block.
type Sink interface {
	// Push sends a message, after the replies that were worked out before it.
	Push(message []byte)
	// DropPushes discards the messages that still wait for such replies.
	DropPushes()
	// Disconnect ends the connection, which makes a client drop its cache.
	Disconnect()
}

// Mode holds the options of CLIENT TRACKING ON.
type Mode struct {
	Broadcast, OptIn, OptOut, NoLoop bool
	Prefixes                         []string
}

// Subscriber is one connection's tracking. Only a [Tracker] changes On and Mode.
type Subscriber struct {
	Sink Sink
	On   bool
	Mode
	// Caching means that CLIENT CACHING has opted the next command or transaction in or out.
	Caching bool

	names map[string]struct{} // the keys that it has read
}

// MayCache reports whether the client may keep the reply to its current command.
func (s *Subscriber) MayCache() bool {
	return s.On && (!s.OptIn || s.Caching) && (!s.OptOut || !s.Caching)
}

// ForbidCaching follows the current reply with its own invalidation. It is for
// a reply that can change with no write to the key.
func (s *Subscriber) ForbidCaching(key []byte) {
	if s.MayCache() {
		s.tell(string(key), nil)
	}
}

func (s *Subscriber) tell(name string, writer *Subscriber) {
	if !s.NoLoop || s != writer {
		message := invalidation()
		message.Strings(name)
		s.Sink.Push(message.Bytes)
	}
}

func invalidation() *resp.Writer {
	message := &resp.Writer{RESP3: true}
	message.Push(2)
	message.String("invalidate")
	return message
}
