package command

import (
	"strconv"

	"github.com/weir/weir/filter"
)

func adminCommands() []*Command {
	return []*Command{{
		Usage: "SAVE", Summary: "Takes a snapshot now. Writes are durable without one.", Flags: Privileged,
		Alone: func(s *Session, _ [][]byte) error { return s.OKUnless(s.env.Storage.Save()) },
	}, {
		Usage: "BGSAVE [SCHEDULE]", Summary: "Starts a snapshot in the background.", Flags: Privileged, Act: backgroundSave,
	}, {
		Usage: "LASTSAVE", Summary: "Gives the Unix time of the last snapshot, or of the start.",
		Read: func(s *Session, _ filter.View, _ [][]byte) error {
			s.Out.Int(s.env.Storage.Stats().LastSnapshot.Unix())
			return nil
		},
	}, {
		Usage: "TIME", Summary: "Gives the server's time in seconds and microseconds.", Flags: WhileLoading,
		Read: func(s *Session, _ filter.View, _ [][]byte) error {
			now := s.env.now()
			s.Out.Strings(strconv.FormatInt(now.Unix(), 10), strconv.Itoa(now.Nanosecond()/1000))
			return nil
		},
	}, {
		Usage: "MODULE subcommand...", Summary: "Reports on modules.", Flags: WhileLoading,
		Subcommands: []*Command{{
			Usage: "LIST", Summary: "Lists `bf`, for programs that check for RedisBloom.",
			Read: func(s *Session, _ filter.View, _ [][]byte) error {
				s.WriteModules()
				return nil
			},
		}},
	}, filterStatusCommand(), slowLogCommand(), latencyCommand()}
}

func backgroundSave(s *Session, _ filter.View, args [][]byte) error {
	if len(args) > 1 && !Is(args[1], "schedule") {
		return ErrSyntax
	}
	s.env.Storage.SaveSoon()
	s.Out.Simple("Background saving started")
	return nil
}
