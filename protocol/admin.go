package protocol

import (
	"strconv"
	"time"

	"github.com/weir/weir/filter"
)

func adminCommands() []*command {
	return []*command{{
		usage: "SAVE", summary: "Takes a snapshot now. Writes are durable without one.", flags: privileged,
		alone: func(c *client, _ [][]byte) error { return c.okUnless(c.server.Storage.Save()) },
	}, {
		usage: "BGSAVE [SCHEDULE]", summary: "Starts a snapshot in the background.", flags: privileged, read: backgroundSave,
	}, {
		usage: "LASTSAVE", summary: "Gives the Unix time of the last snapshot, or of the start.",
		read: func(c *client, _ filter.View, _ [][]byte) error {
			c.out.Int(c.server.Storage.Stats().LastSnapshot.Unix())
			return nil
		},
	}, {
		usage: "SHUTDOWN [NOSAVE|SAVE] [NOW] [FORCE]", summary: "Stops the server cleanly. No option loses a write.",
		flags: privileged | whileLoading, alone: shutdown,
	}, {
		usage: "TIME", summary: "Gives the server's time in seconds and microseconds.", flags: whileLoading,
		read: func(c *client, _ filter.View, _ [][]byte) error {
			now := time.Now()
			c.out.Strings(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
			return nil
		},
	}, {
		usage: "MODULE subcommand...", summary: "Reports on modules.", flags: whileLoading,
		subcommands: []*command{{
			usage: "LIST", summary: "Lists `bf`, for programs that check for RedisBloom.",
			read: func(c *client, _ filter.View, _ [][]byte) error {
				c.writeModules()
				return nil
			},
		}},
	}, {
		usage: "CLUSTER subcommand...", summary: "Fails as it does on a standalone Redis, which is how clients tell.", flags: whileLoading,
		read: func(*client, filter.View, [][]byte) error {
			return replyError("ERR This instance has cluster support disabled")
		},
	}, filterStatusCommand(), slowLogCommand(), latencyCommand()}
}

func backgroundSave(c *client, _ filter.View, args [][]byte) error {
	if len(args) > 1 && !is(args[1], "schedule") {
		return errSyntax
	}
	c.server.Storage.SaveSoon()
	c.out.Simple("Background saving started")
	return nil
}

func shutdown(c *client, args [][]byte) error {
	for rest := options(args[1:]); len(rest) > 0; {
		if !rest.flag("nosave") && !rest.flag("save") && !rest.flag("now") && !rest.flag("force") {
			return errSyntax
		}
	}
	c.flush()
	c.closing, c.handedOff = true, true
	c.server.Shutdown(c.conn)
	return nil
}
