package protocol

import (
	"fmt"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/sharing"
	"github.com/weir/weir/protocol/command"
)

// Sharer lets clients on this host read a key's memory.
type Sharer interface {
	// Open shares a key with a client until Leave, and passes send what the client needs for that.
	Open(client int64, key filter.Key, send func(description []byte, files []int) error) error
	Leave(client int64)
}

func localCommand() *command.Command {
	return &command.Command{
		Usage: "LOCAL.OPEN key", Alone: openLocally,
		Summary: "Shares a filter's memory over a Unix socket, until the connection ends. It is for the Go package `local`.",
	}
}

// openLocally replies with the description as a bulk string, whose first byte carries the descriptors.
func openLocally(s *command.Session, args [][]byte) error {
	c := clientOf(s)
	switch {
	case c.server.Sharer == nil || c.socket.LocalAddr().Network() != "unix":
		return command.Error("ERR memory is shared only over a Unix socket")
	case len(args[1]) > command.MaxKeySize:
		return command.Error("ERR the key is too long")
	case len(s.Out.Bytes) > 0 || c.socket.Pending() > 0 || s.Tracking.On:
		return command.Error("ERR LOCAL.OPEN cannot be in a pipeline, or on a connection that tracks keys")
	}
	err := c.server.Sharer.Open(s.ID, s.Key(args[1]), func(description []byte, files []int) error {
		if err := sharing.Send(c.socket, '$', files); err != nil {
			return err
		}
		s.Out.Bytes = fmt.Appendf(s.Out.Bytes, "%d\r\n%s\r\n", len(description), description)
		return nil
	})
	if err != nil {
		return command.Errorf("ERR cannot share the key: %v", err)
	}
	return nil
}
