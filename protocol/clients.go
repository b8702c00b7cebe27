package protocol

import (
	"bytes"
	"slices"

	"github.com/weir/weir/filter"
)

func clientCommand() *command {
	return &command{
		usage: "CLIENT subcommand...", summary: "Manages connections.", flags: whileLoading | keepsMark,
		subcommands: slices.Concat([]*command{
			{usage: "ID", summary: "Gives the connection's id.", read: clientID},
			{usage: "GETNAME", summary: "Gives the connection's name.", read: clientGetName},
			{
				usage: "SETNAME name", summary: "Names the connection.",
				read: func(c *client, _ filter.View, args [][]byte) error { return c.okUnless(c.setName(args[2])) },
			},
			{usage: "SETINFO <LIB-NAME|LIB-VER> value", summary: "Records the client's library.", read: clientSetInfo},
			{usage: "NO-EVICT <ON|OFF>", summary: "Accepted; weir evicts no client.", read: acceptSwitch},
			{usage: "NO-TOUCH <ON|OFF>", summary: "Accepted; weir keeps no access times.", read: acceptSwitch},
		}, clientListCommands(), trackingCommands()),
	}
}

func clientID(c *client, _ filter.View, _ [][]byte) error {
	c.out.Int(c.id)
	return nil
}

func clientGetName(c *client, _ filter.View, _ [][]byte) error {
	if c.labels.name == "" {
		c.out.Null()
	} else {
		c.out.String(c.labels.name)
	}
	return nil
}

func (c *client) setName(name []byte) error { return c.setLabel(&c.labels.name, "Client names", name) }

func clientSetInfo(c *client, _ filter.View, args [][]byte) error {
	switch {
	case is(args[2], "lib-name"):
		return c.okUnless(c.setLabel(&c.labels.library, string(args[2]), args[3]))
	case is(args[2], "lib-ver"):
		return c.okUnless(c.setLabel(&c.labels.libraryVersion, string(args[2]), args[3]))
	default:
		return replyErrorf("ERR Unrecognized option '%.128s'", args[2])
	}
}

// Labels appear in lists that spaces and line ends divide.
func (c *client) setLabel(label *string, what string, value []byte) error {
	const maxSize = 1 << 10
	if bytes.ContainsFunc(value, func(r rune) bool { return r < '!' || r > '~' }) {
		return replyErrorf("ERR %s cannot contain spaces, newlines or special characters.", what)
	}
	if len(value) > maxSize {
		return replyErrorf("ERR %s cannot be longer than 1 KiB.", what)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	*label = string(value)
	return nil
}

func parseSwitch(arg []byte, on, off string) (bool, error) {
	if !is(arg, on) && !is(arg, off) {
		return false, errSyntax
	}
	return is(arg, on), nil
}

func acceptSwitch(c *client, _ filter.View, args [][]byte) error {
	_, err := parseSwitch(args[2], "on", "off")
	return c.okUnless(err)
}
