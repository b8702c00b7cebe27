package command

import (
	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

// The versions of Redis and RedisBloom whose replies weir gives. Some clients
// turn features off unless the server is called redis and is recent.
const (
	RedisVersion      = "8.8.0"
	RedisBloomVersion = 80800
)

func basicCommands() []*Command {
	return []*Command{
		{Usage: "PING [message]", Summary: "Answers `PONG`, or the message.", Read: ping},
		{Usage: "ECHO message", Summary: "Answers the message.", Flags: WhileLoading, Read: ping},
		{
			Usage: "SELECT index", Summary: "Switches to one of 16 databases.", Flags: WhileLoading | SelectsDB,
			Act: func(s *Session, _ filter.View, args [][]byte) error { return s.OKUnless(parseDB(&s.DB, args[1])) },
		},
	}
}

// WriteModules replies with the list of modules, which claims RedisBloom.
func (s *Session) WriteModules() {
	s.Out.Array(1)
	s.Out.Fields(
		resp.Field{Name: "name", Value: "bf"},
		resp.Field{Name: "ver", Value: RedisBloomVersion},
		resp.Field{Name: "path", Value: ""},
		resp.Field{Name: "args", Value: func() { s.Out.Array(0) }},
	)
}

func ping(s *Session, _ filter.View, args [][]byte) error {
	if len(args) == 1 {
		s.Out.Simple("PONG")
	} else {
		s.Out.Bulk(args[1])
	}
	return nil
}

// DBAfter is the database in force after a command with the flag SelectsDB, if db was before it.
func DBAfter(db uint8, args [][]byte) uint8 {
	_ = parseDB(&db, args[1]) // the command reports its error when it runs
	return db
}

func parseDB(db *uint8, arg []byte) error {
	return ParseIn(db, arg, Interval{0, filter.Databases - 1}, errNotInteger, "ERR DB index is out of range")
}
