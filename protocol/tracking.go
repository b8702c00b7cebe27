package protocol

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/resp"
)

// tracking is how a connection asked to hear of changes to what it caches.
type tracking struct {
	on bool
	trackingMode
	marked bool // by CLIENT CACHING, for the next command or transaction
}

type trackingMode struct {
	broadcast, optIn, optOut, noLoop bool
	prefixes                         []string
}

func trackingCommands() []*command {
	return []*command{{
		usage:   "TRACKING <ON|OFF> [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
		summary: "Pushes `invalidate` when a key that the connection read changes. Needs RESP3.",
		read:    clientTracking,
	}, {
		usage:   "CACHING <YES|NO>",
		summary: "Opts the next command or transaction in or out of tracking.",
		read:    clientCaching,
	}, {
		usage:   "TRACKINGINFO",
		summary: "Describes the connection's tracking.",
		read:    clientTrackingInfo,
	}, {
		usage:   "GETREDIR",
		summary: "Answers 0 while tracking, and otherwise -1.",
		read: func(c *client, _ filter.View, _ [][]byte) error {
			c.out.Int(c.tracking.redirect())
			return nil
		},
	}}
}

// track runs under the same lock as the lookup after it, so no write falls between the two.
func (c *client) track(s *step) {
	t := &c.tracking
	if group := c.server.Group; group != nil && s.command.firstKey != 0 && group.CutOff() {
		c.interrupt() // nothing would invalidate the reply
	}
	// Opting out covers only the first of several merged commands.
	if t.broadcast || t.optIn && !t.marked || t.optOut && t.marked && !s.merged {
		return
	}
	for _, name := range s.command.keys(s.args) {
		if len(name) <= maxKeySize { // a longer one can never be written to
			c.server.tracker.register(c, name)
		}
	}
}

func clientTracking(c *client, _ filter.View, args [][]byte) error {
	on, err := parseSwitch(args[2], "on", "off")
	if err != nil {
		return err
	}
	mode, err := parseTrackingMode(args[3:])
	old := c.tracking
	switch {
	case err != nil:
		return err
	case !on:
		c.server.tracker.stop(c)
		return c.okUnless(nil)
	case !c.out.RESP3:
		// Redis accepts this and sends nothing, which would leave a cache saying "absent".
		return replyError("ERR tracking needs RESP3: send HELLO 3 first")
	case old.on && old.broadcast != mode.broadcast:
		return replyError("ERR You can't switch BCAST mode on/off before disabling tracking for this client, " +
			"and then re-enabling it with a different mode.")
	case old.on && (old.optIn && mode.optOut || old.optOut && mode.optIn):
		return replyError("ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, " +
			"and then re-enabling it with a different mode.")
	}
	mode.prefixes = slices.Compact(slices.Sorted(slices.Values(append(mode.prefixes, old.prefixes...))))
	const maxPrefixes = 1 << 10
	if len(mode.prefixes) > maxPrefixes {
		return replyErrorf("ERR more than %d prefixes", maxPrefixes)
	}
	c.server.tracker.start(c, mode)
	return c.okUnless(nil)
}

func parseTrackingMode(rest options) (mode trackingMode, _ error) {
	for len(rest) > 0 {
		switch value := []byte(nil); {
		case rest.flag("bcast"):
			mode.broadcast = true
		case rest.flag("optin"):
			mode.optIn = true
		case rest.flag("optout"):
			mode.optOut = true
		case rest.flag("noloop"):
			mode.noLoop = true
		case rest.valued("prefix", &value) && len(value) <= maxKeySize:
			mode.prefixes = append(mode.prefixes, string(value))
		case rest.flag("redirect"):
			return mode, replyError("ERR REDIRECT is not supported: use RESP3, where invalidations arrive on the same connection")
		default:
			return mode, errSyntax
		}
	}
	switch {
	case mode.prefixes != nil && !mode.broadcast:
		return mode, replyError("ERR PREFIX option requires BCAST mode to be enabled")
	case mode.broadcast && (mode.optIn || mode.optOut):
		return mode, replyError("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case mode.optIn && mode.optOut:
		return mode, replyError("ERR You can't use both OPTIN and OPTOUT")
	case mode.broadcast && mode.prefixes == nil:
		mode.prefixes = []string{""}
	}
	return mode, nil
}

func clientCaching(c *client, _ filter.View, args [][]byte) error {
	yes, err := parseSwitch(args[2], "yes", "no")
	switch t := &c.tracking; {
	case !t.on:
		return replyError("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case err != nil:
		return err
	case yes && !t.optIn:
		return replyError("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case !yes && !t.optOut:
		return replyError("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	default:
		t.marked = true
		return c.okUnless(nil)
	}
}

func (t *tracking) redirect() int64 {
	if t.on {
		return 0
	}
	return -1
}

func clientTrackingInfo(c *client, _ filter.View, _ [][]byte) error {
	t := &c.tracking
	set := namesIf([]flagged{
		{"on", t.on}, {"off", !t.on}, {"bcast", t.broadcast}, {"optin", t.optIn}, {"optout", t.optOut},
		{"caching-yes", t.optIn && t.marked}, {"caching-no", t.optOut && t.marked}, {"noloop", t.noLoop},
	}...)
	c.out.Fields(
		resp.Field{Name: "flags", Value: func() { c.writeSet(set, c.out.String) }},
		resp.Field{Name: "redirect", Value: t.redirect()},
		resp.Field{Name: "prefixes", Value: func() { c.out.Strings(t.prefixes...) }},
	)
	return nil
}
