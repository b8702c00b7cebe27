package protocol

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
)

// profile is the copy of a connection's state that others may read.
type profile struct {
	activity
	db                     uint8
	resp3, multi, tracking bool
	queued                 int
}

// publish needs the output's mutex.
func (c *client) publish() {
	s, t := c.session, &c.pipeline.transaction
	c.output.profile = profile{c.pipeline.activity, s.DB, s.Out.RESP3, t.open, s.Tracking.On, len(t.queue)}
}

func (c *client) publishNow() {
	c.pipeline.activity.last = c.server.uptime()
	c.output.mu.Lock()
	defer c.output.mu.Unlock()
	c.publish()
}

func (c *client) isUnix() bool { return c.socket.LocalAddr().Network() == "unix" }

func (c *client) address() string {
	if c.isUnix() {
		return c.localAddress()
	}
	return c.socket.RemoteAddr().String()
}

func (c *client) localAddress() string {
	if c.isUnix() {
		return c.socket.LocalAddr().String() + ":0"
	}
	return c.socket.LocalAddr().String()
}

// listing is the connection's line in CLIENT LIST. Any goroutine may ask for it.
func (c *client) listing() string {
	c.output.mu.Lock()
	p, labels := c.output.profile, c.output.labels
	c.output.mu.Unlock()
	flags := cmp.Or(strings.Join(command.NamesIf(command.Flagged{Name: "x", On: p.multi}, command.Flagged{Name: "t", On: p.tracking}, command.Flagged{Name: "U", On: c.isUnix()}), ""), "N")
	queued, name, version := -1, "NULL", 2
	if p.multi {
		queued = p.queued
	}
	if p.command != nil {
		name = p.command.Name
	}
	if p.resp3 {
		version = 3
	}
	now := c.server.uptime()
	return fmt.Sprintf("id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=%s db=%d sub=0 psub=0 multi=%d "+
		"qbuf=0 qbuf-free=0 argv-mem=0 obl=0 oll=0 omem=%d tot-mem=%d "+ // some clients insist on these
		"cmd=%s user=default resp=%d lib-name=%s lib-ver=%s\n",
		c.session.ID, c.address(), c.localAddress(), labels.name, (now-c.began)/time.Second, (now-p.last)/time.Second, flags, p.db, queued,
		c.socket.Pending(), c.holding(), name, version, labels.library, labels.libraryVersion)
}

// A clientTest picks connections by what never changes about them.
type clientTest func(*client) bool

// connected lists the connections that pass every test, oldest first.
func (s *Server) connected(tests []clientTest) []*client {
	s.mu.Lock()
	all := slices.Collect(maps.Values(s.clients))
	s.mu.Unlock()
	all = slices.DeleteFunc(all, func(c *client) bool {
		return c.life.reason() == killed || slices.ContainsFunc(tests, func(test clientTest) bool { return !test(c) })
	})
	slices.SortFunc(all, func(a, b *client) int { return cmp.Compare(a.session.ID, b.session.ID) })
	return all
}

func clientListCommands() []*command.Command {
	return []*command.Command{{
		Usage: "INFO", Summary: "Describes the connection.",
		Read: func(s *command.Session, _ filter.View, _ [][]byte) error {
			c := clientOf(s)
			c.publishNow()
			s.Out.Text(c.listing())
			return nil
		},
	}, {
		Usage: "LIST [TYPE type] [ID id...]", Summary: "Describes every connection.", Flags: command.Privileged, Alone: clientList,
	}, {
		Usage:   "KILL <address|<<ID|ADDR|LADDR|TYPE|USER|MAXAGE|SKIPME> value>...>",
		Summary: "Closes connections, once they have answered what they have read.", Flags: command.Privileged, Alone: clientKill,
	}}
}

func clientList(s *command.Session, args [][]byte) error {
	c := clientOf(s)
	var tests []clientTest
	rest, value := command.Words(args[2:]), []byte(nil)
	if rest.Valued("type", &value) {
		test, err := hasType(value)
		if err != nil {
			return err
		}
		tests = append(tests, test)
	}
	if len(rest) > 1 && rest.Flag("id") {
		ids := map[int64]bool{}
		for _, arg := range rest {
			id, err := command.ParseInt(arg)
			if err != nil {
				return command.Error("ERR Invalid client ID")
			}
			ids[id] = true
		}
		tests = append(tests, func(other *client) bool { return ids[other.session.ID] })
	} else if len(rest) > 0 {
		return command.ErrSyntax
	}
	c.publishNow()
	var text strings.Builder
	for _, other := range c.server.connected(tests) {
		text.WriteString(other.listing())
	}
	s.Out.Text(text.String())
	return nil
}

func hasType(name []byte) (clientTest, error) {
	if !slices.ContainsFunc([]string{"normal", "master", "replica", "slave", "pubsub"}, func(known string) bool { return command.Is(name, known) }) {
		return nil, command.Errorf("ERR Unknown client type '%.128s'", name)
	}
	return func(*client) bool { return command.Is(name, "normal") }, nil
}

func hasAddress(address []byte) clientTest {
	return func(c *client) bool { return c.address() == string(address) }
}

func clientKill(s *command.Session, args [][]byte) error {
	c := clientOf(s)
	if len(args) == 3 {
		if c.kill([]clientTest{hasAddress(args[2])}) == 0 {
			return command.Error("ERR No such client")
		}
		return s.OKUnless(nil)
	}
	if len(args)%2 != 0 {
		return command.ErrSyntax
	}
	tests := map[string]clientTest{"skipme": func(other *client) bool { return other != c }} // the last of each name counts
	for pair := range slices.Chunk(args[2:], 2) {
		name := strings.ToLower(string(pair[0]))
		test, err := c.killTest(name, pair[1])
		if err != nil {
			return err
		}
		tests[name] = test
	}
	s.Out.Int(int64(c.kill(slices.Collect(maps.Values(tests)))))
	return nil
}

func (c *client) killTest(name string, value []byte) (clientTest, error) {
	const errID = "ERR client-id should be greater than 0"
	var n int64
	positive := command.Between(1, math.MaxInt64)
	switch name {
	case "id":
		err := command.ParseIn(&n, value, positive, errID, errID)
		return func(other *client) bool { return other.session.ID == n }, err
	case "maxage":
		err := command.ParseIn(&n, value, positive, "ERR maxage is not an integer or out of range", "ERR maxage should be greater than 0")
		now := c.server.uptime()
		return func(other *client) bool { return int64((now-other.began)/time.Second) >= n }, err
	case "skipme":
		skip, err := command.ParseSwitch(value, "yes", "no")
		return func(other *client) bool { return other != c || !skip }, err
	case "addr":
		return hasAddress(value), nil
	case "laddr":
		return func(other *client) bool { return other.localAddress() == string(value) }, nil
	case "type":
		return hasType(value)
	case "user":
		if string(value) != "default" {
			return nil, command.Errorf("ERR No such user '%.128s'", value)
		}
		return func(*client) bool { return true }, nil
	}
	return nil, command.ErrSyntax
}

func (c *client) kill(tests []clientTest) int {
	victims := c.server.connected(tests)
	for _, victim := range victims {
		if victim == c {
			c.life.stop(closing, killed)
		} else {
			victim.output.interrupt(killed)
		}
	}
	return len(victims)
}
