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
)

// activity is what a connection has been doing. Times are the server's uptime.
type activity struct {
	began, last time.Duration
	command     *command
}

// profile is the copy of a connection's state that others may read, under its mutex.
type profile struct {
	activity
	db                     uint8
	resp3, multi, tracking bool
	queued                 int
}

// publish needs the connection's mutex.
func (c *client) publish() {
	c.profile = profile{c.activity, c.db, c.out.RESP3, c.transaction.open, c.tracking.on, len(c.transaction.queue)}
}

func (c *client) publishNow() {
	c.activity.last = c.server.uptime()
	c.mu.Lock()
	defer c.mu.Unlock()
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
	c.mu.Lock()
	p, labels := c.profile, c.labels
	c.mu.Unlock()
	flags := cmp.Or(strings.Join(namesIf(flagged{"x", p.multi}, flagged{"t", p.tracking}, flagged{"U", c.isUnix()}), ""), "N")
	queued, name, version := -1, "NULL", 2
	if p.multi {
		queued = p.queued
	}
	if p.command != nil {
		name = p.command.name
	}
	if p.resp3 {
		version = 3
	}
	now := c.server.uptime()
	return fmt.Sprintf("id=%d addr=%s laddr=%s name=%s age=%d idle=%d flags=%s db=%d sub=0 psub=0 multi=%d "+
		"qbuf=0 qbuf-free=0 argv-mem=0 obl=0 oll=0 omem=%d tot-mem=%d "+ // some clients insist on these
		"cmd=%s user=default resp=%d lib-name=%s lib-ver=%s\n",
		c.id, c.address(), c.localAddress(), labels.name, (now-p.began)/time.Second, (now-p.last)/time.Second, flags, p.db, queued,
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
		return c.killed.Load() || slices.ContainsFunc(tests, func(test clientTest) bool { return !test(c) })
	})
	slices.SortFunc(all, func(a, b *client) int { return cmp.Compare(a.id, b.id) })
	return all
}

func clientListCommands() []*command {
	return []*command{{
		usage: "INFO", summary: "Describes the connection.",
		read: func(c *client, _ filter.View, _ [][]byte) error {
			c.publishNow()
			c.out.Text(c.listing())
			return nil
		},
	}, {
		usage: "LIST [TYPE type] [ID id...]", summary: "Describes every connection.", flags: privileged, alone: clientList,
	}, {
		usage:   "KILL <address|<<ID|ADDR|LADDR|TYPE|USER|MAXAGE|SKIPME> value>...>",
		summary: "Closes connections, once they have answered what they have read.", flags: privileged, alone: clientKill,
	}}
}

func clientList(c *client, args [][]byte) error {
	var tests []clientTest
	rest, value := options(args[2:]), []byte(nil)
	if rest.valued("type", &value) {
		test, err := hasType(value)
		if err != nil {
			return err
		}
		tests = append(tests, test)
	}
	if len(rest) > 1 && rest.flag("id") {
		ids := map[int64]bool{}
		for _, arg := range rest {
			id, err := parseInt(arg)
			if err != nil {
				return replyError("ERR Invalid client ID")
			}
			ids[id] = true
		}
		tests = append(tests, func(other *client) bool { return ids[other.id] })
	} else if len(rest) > 0 {
		return errSyntax
	}
	c.publishNow()
	var text strings.Builder
	for _, other := range c.server.connected(tests) {
		text.WriteString(other.listing())
	}
	c.out.Text(text.String())
	return nil
}

func hasType(name []byte) (clientTest, error) {
	if !slices.ContainsFunc([]string{"normal", "master", "replica", "slave", "pubsub"}, func(known string) bool { return is(name, known) }) {
		return nil, replyErrorf("ERR Unknown client type '%.128s'", name)
	}
	return func(*client) bool { return is(name, "normal") }, nil
}

func hasAddress(address []byte) clientTest {
	return func(c *client) bool { return c.address() == string(address) }
}

func clientKill(c *client, args [][]byte) error {
	if len(args) == 3 {
		if c.kill([]clientTest{hasAddress(args[2])}) == 0 {
			return replyError("ERR No such client")
		}
		return c.okUnless(nil)
	}
	if len(args)%2 != 0 {
		return errSyntax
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
	c.out.Int(int64(c.kill(slices.Collect(maps.Values(tests)))))
	return nil
}

func (c *client) killTest(name string, value []byte) (clientTest, error) {
	const errID = "ERR client-id should be greater than 0"
	var n int64
	positive := interval{1, math.MaxInt64}
	switch name {
	case "id":
		err := parseIn(&n, value, positive, errID, errID)
		return func(other *client) bool { return other.id == n }, err
	case "maxage":
		err := parseIn(&n, value, positive, "ERR maxage is not an integer or out of range", "ERR maxage should be greater than 0")
		now := c.server.uptime()
		return func(other *client) bool { return int64((now-other.activity.began)/time.Second) >= n }, err
	case "skipme":
		skip, err := parseSwitch(value, "yes", "no")
		return func(other *client) bool { return other != c || !skip }, err
	case "addr":
		return hasAddress(value), nil
	case "laddr":
		return func(other *client) bool { return other.localAddress() == string(value) }, nil
	case "type":
		return hasType(value)
	case "user":
		if string(value) != "default" {
			return nil, replyErrorf("ERR No such user '%.128s'", value)
		}
		return func(*client) bool { return true }, nil
	}
	return nil, errSyntax
}

func (c *client) kill(tests []clientTest) int {
	victims := c.server.connected(tests)
	for _, victim := range victims {
		if victim.killed.Store(true); victim == c {
			c.closing = true
		} else {
			victim.interrupt()
		}
	}
	return len(victims)
}
