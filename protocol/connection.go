package protocol

import (
	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/protocol/resp"
)

func connectionCommands() []*command.Command {
	const greeting = command.BeforeAuth | command.WhileLoading | command.AffectsNext
	return []*command.Command{
		{
			Usage:   "HELLO [protocol [AUTH username password] [SETNAME name]]",
			Summary: "Chooses RESP2 or RESP3, and describes the server.", Flags: greeting, Act: hello,
		},
		{Usage: "AUTH [username] password", Summary: "Logs in. The only user is `default`.", Flags: greeting, Act: auth},
		{Usage: "RESET", Summary: "Returns the connection to how it began.", Flags: greeting, Control: reset},
		{Usage: "QUIT", Summary: "Closes the connection.", Flags: greeting, Control: quit},
	}
}

func hello(s *command.Session, _ filter.View, args [][]byte) error {
	version := 2
	if s.Out.RESP3 {
		version = 3
	}
	if len(args) > 1 {
		err := command.ParseIn(&version, args[1], command.Between(2, 3),
			"ERR Protocol version is not an integer or out of range", "NOPROTO unsupported protocol version")
		if err == nil {
			err = clientOf(s).helloOptions(args[2:])
		}
		if err != nil {
			return err
		}
	}
	if s.Role == command.Unauthenticated {
		return errHelloNoAuth
	}
	if s.Tracking.On && version == 2 {
		return command.Error("ERR turn CLIENT TRACKING off first: RESP2 cannot carry its invalidations")
	}
	s.Out.RESP3 = version == 3
	s.Out.Fields(
		resp.Field{Name: "server", Value: "redis"},
		resp.Field{Name: "version", Value: command.RedisVersion},
		resp.Field{Name: "proto", Value: version},
		resp.Field{Name: "id", Value: s.ID},
		resp.Field{Name: "mode", Value: s.Env().Mode()},
		resp.Field{Name: "role", Value: "master"},
		resp.Field{Name: "modules", Value: s.WriteModules},
	)
	return nil
}

func (c *client) helloOptions(rest command.Words) error {
	var credentials [][]byte
	var name []byte
	for len(rest) > 0 {
		if len(rest) > 2 && rest.Flag("auth") {
			credentials, rest = rest[:2], rest[2:]
		} else if !rest.Valued("setname", &name) {
			return command.Errorf("ERR Syntax error in HELLO option '%.128s'", rest[0])
		}
	}
	if credentials != nil {
		if err := c.logIn(credentials[0], credentials[1]); err != nil {
			return err
		}
	}
	if name == nil || c.session.Role == command.Unauthenticated {
		return nil
	}
	return c.setName(name)
}

func reset(s *command.Session, _ [][]byte) {
	c := clientOf(s)
	c.pipeline.run()
	c.pipeline.transaction = transaction{}
	s.Reset()
	_ = c.setName(nil)
	c.logOut()
	c.pipeline.answer("RESET")
}

func quit(s *command.Session, _ [][]byte) {
	c := clientOf(s)
	c.pipeline.answer("OK")
	c.life.stop(closing, clientAsked)
}

func shutdown(s *command.Session, args [][]byte) error {
	c := clientOf(s)
	for rest := command.Words(args[1:]); len(rest) > 0; {
		if !rest.Flag("nosave") && !rest.Flag("save") && !rest.Flag("now") && !rest.Flag("force") {
			return command.ErrSyntax
		}
	}
	c.Flush()
	c.life.stop(handedOff, clientAsked)
	c.server.Shutdown(c.conn)
	return nil
}

func shutdownCommand() *command.Command {
	return &command.Command{
		Usage: "SHUTDOWN [NOSAVE|SAVE] [NOW] [FORCE]", Summary: "Stops the server cleanly. No option loses a write.",
		Flags: command.Privileged | command.WhileLoading, Alone: shutdown,
	}
}
