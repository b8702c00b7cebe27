package protocol

import (
	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

// The versions of Redis and RedisBloom whose replies weir gives. Some clients
// turn features off unless the server is called redis and is recent.
const (
	redisVersion      = "8.8.0"
	redisBloomVersion = 80800
)

func connectionCommands() []*command {
	const greeting = beforeAuth | whileLoading | affectsNext
	return []*command{
		{
			usage:   "HELLO [protocol [AUTH username password] [SETNAME name]]",
			summary: "Chooses RESP2 or RESP3, and describes the server.", flags: greeting, read: hello,
		},
		{usage: "AUTH [username] password", summary: "Logs in. The only user is `default`.", flags: greeting, read: auth},
		{usage: "PING [message]", summary: "Answers `PONG`, or the message.", read: ping},
		{usage: "ECHO message", summary: "Answers the message.", flags: whileLoading, read: ping},
		{
			usage: "SELECT index", summary: "Switches to one of 16 databases.", flags: whileLoading | selectsDB,
			read: func(c *client, _ filter.View, args [][]byte) error { return c.okUnless(c.selectDB(args[1])) },
		},
		{usage: "RESET", summary: "Returns the connection to how it began.", flags: greeting, control: reset},
		{usage: "QUIT", summary: "Closes the connection.", flags: greeting, control: quit},
	}
}

func (c *client) okUnless(err error) error {
	if err == nil {
		c.out.OK()
	}
	return err
}

func hello(c *client, _ filter.View, args [][]byte) error {
	version := 2
	if c.out.RESP3 {
		version = 3
	}
	if len(args) > 1 {
		err := parseIn(&version, args[1], interval{2, 3},
			"ERR Protocol version is not an integer or out of range", "NOPROTO unsupported protocol version")
		if err == nil {
			err = c.helloOptions(args[2:])
		}
		if err != nil {
			return err
		}
	}
	if c.role == stranger {
		return errHelloNoAuth
	}
	if c.tracking.on && version == 2 {
		return replyError("ERR turn CLIENT TRACKING off first: RESP2 cannot carry its invalidations")
	}
	c.out.RESP3 = version == 3
	c.out.Fields(
		resp.Field{Name: "server", Value: "redis"},
		resp.Field{Name: "version", Value: redisVersion},
		resp.Field{Name: "proto", Value: version},
		resp.Field{Name: "id", Value: c.id},
		resp.Field{Name: "mode", Value: "standalone"},
		resp.Field{Name: "role", Value: "master"},
		resp.Field{Name: "modules", Value: c.writeModules},
	)
	return nil
}

func (c *client) helloOptions(rest options) error {
	var credentials [][]byte
	var name []byte
	for len(rest) > 0 {
		if len(rest) > 2 && rest.flag("auth") {
			credentials, rest = rest[:2], rest[2:]
		} else if !rest.valued("setname", &name) {
			return replyErrorf("ERR Syntax error in HELLO option '%.128s'", rest[0])
		}
	}
	if credentials != nil {
		if err := c.logIn(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if name == nil || c.role == stranger {
		return nil
	}
	return c.setName(name)
}

func (c *client) writeModules() {
	c.out.Array(1)
	c.out.Fields(
		resp.Field{Name: "name", Value: "bf"},
		resp.Field{Name: "ver", Value: redisBloomVersion},
		resp.Field{Name: "path", Value: ""},
		resp.Field{Name: "args", Value: func() { c.out.Array(0) }},
	)
}

func ping(c *client, _ filter.View, args [][]byte) error {
	if len(args) == 1 {
		c.out.Simple("PONG")
	} else {
		c.out.Bulk(args[1])
	}
	return nil
}

func (c *client) selectDB(arg []byte) error { return parseDB(&c.db, arg) }

func parseDB(db *uint8, arg []byte) error {
	return parseIn(db, arg, interval{0, filter.Databases - 1}, errNotInteger, "ERR DB index is out of range")
}

func reset(c *client, _ [][]byte) {
	c.run()
	c.server.tracker.stop(c)
	c.transaction, c.db, c.out.RESP3, c.acceptsStale = transaction{}, 0, false, false
	_ = c.setName(nil)
	c.logOut()
	c.answer("RESET")
}

func quit(c *client, _ [][]byte) {
	c.answer("OK")
	c.closing = true
}
