package protocol

import (
	"bytes"
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
)

func clientCommand() *command.Command {
	return &command.Command{
		Usage: "CLIENT subcommand...", Summary: "Manages connections.", Flags: command.WhileLoading | command.KeepsCaching,
		Subcommands: slices.Concat([]*command.Command{
			{Usage: "ID", Summary: "Gives the connection's id.", Read: clientID},
			{Usage: "GETNAME", Summary: "Gives the connection's name.", Read: clientGetName},
			{
				Usage: "SETNAME name", Summary: "Names the connection.",
				Act: func(s *command.Session, _ filter.View, args [][]byte) error {
					return s.OKUnless(clientOf(s).setName(args[2]))
				},
			},
			{Usage: "SETINFO <LIB-NAME|LIB-VER> value", Summary: "Records the client's library.", Act: clientSetInfo},
			{Usage: "NO-EVICT <ON|OFF>", Summary: "Accepted; weir evicts no client.", Read: acceptSwitch},
			{Usage: "NO-TOUCH <ON|OFF>", Summary: "Accepted; weir keeps no access times.", Read: acceptSwitch},
		}, clientListCommands(), trackingCommands()),
	}
}

func clientID(s *command.Session, _ filter.View, _ [][]byte) error {
	s.Out.Int(s.ID)
	return nil
}

func clientGetName(s *command.Session, _ filter.View, _ [][]byte) error {
	c := clientOf(s)
	if c.output.labels.name == "" {
		s.Out.Null()
	} else {
		s.Out.String(c.output.labels.name)
	}
	return nil
}

func (c *client) setName(name []byte) error {
	return c.setLabel(&c.output.labels.name, "Client names", name)
}

func clientSetInfo(s *command.Session, _ filter.View, args [][]byte) error {
	c := clientOf(s)
	switch {
	case command.Is(args[2], "lib-name"):
		return s.OKUnless(c.setLabel(&c.output.labels.library, string(args[2]), args[3]))
	case command.Is(args[2], "lib-ver"):
		return s.OKUnless(c.setLabel(&c.output.labels.libraryVersion, string(args[2]), args[3]))
	default:
		return command.Errorf("ERR Unrecognized option '%.128s'", args[2])
	}
}

// Labels appear in lists that spaces and line ends divide.
func (c *client) setLabel(label *string, what string, value []byte) error {
	const maxSize = 1 << 10
	if bytes.ContainsFunc(value, func(r rune) bool { return r < '!' || r > '~' }) {
		return command.Errorf("ERR %s cannot contain spaces, newlines or special characters.", what)
	}
	if len(value) > maxSize {
		return command.Errorf("ERR %s cannot be longer than 1 KiB.", what)
	}
	c.output.mu.Lock()
	defer c.output.mu.Unlock()
	*label = string(value)
	return nil
}

func acceptSwitch(s *command.Session, _ filter.View, args [][]byte) error {
	_, err := command.ParseSwitch(args[2], "on", "off")
	return s.OKUnless(err)
}
