package protocol

import (
	"slices"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/protocol/resp"
	"github.com/weir/weir/protocol/tracking"
)

func trackingCommands() []*command.Command {
	return []*command.Command{{
		Usage:   "TRACKING <ON|OFF> [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
		Summary: "Pushes `invalidate` when a key that the connection read changes. Needs RESP3.",
		Act:     clientTracking,
	}, {
		Usage:   "CACHING <YES|NO>",
		Summary: "Opts the next command or transaction in or out of tracking.",
		Act:     clientCaching,
	}, {
		Usage:   "TRACKINGINFO",
		Summary: "Describes the connection's tracking.",
		Read:    clientTrackingInfo,
	}, {
		Usage:   "GETREDIR",
		Summary: "Answers 0 while tracking, and otherwise -1.",
		Read: func(s *command.Session, _ filter.View, _ [][]byte) error {
			s.Out.Int(redirect(&s.Tracking))
			return nil
		},
	}}
}

func clientTracking(s *command.Session, _ filter.View, args [][]byte) error {
	on, err := command.ParseSwitch(args[2], "on", "off")
	if err != nil {
		return err
	}
	mode, err := parseTrackingMode(args[3:])
	old := &s.Tracking
	switch {
	case err != nil:
		return err
	case !on:
		s.Env().Tracker.Stop(&s.Tracking)
		return s.OKUnless(nil)
	case !s.Out.RESP3:
		// Redis accepts this and sends nothing, which would leave a cache saying "absent".
		return command.Error("ERR tracking needs RESP3: send HELLO 3 first")
	case old.On && old.Broadcast != mode.Broadcast:
		return command.Error("ERR You can't switch BCAST mode on/off before disabling tracking for this client, " +
			"and then re-enabling it with a different mode.")
	case old.On && (old.OptIn && mode.OptOut || old.OptOut && mode.OptIn):
		return command.Error("ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, " +
			"and then re-enabling it with a different mode.")
	}
	mode.Prefixes = slices.Compact(slices.Sorted(slices.Values(append(mode.Prefixes, old.Prefixes...))))
	const maxPrefixes = 1 << 10
	if len(mode.Prefixes) > maxPrefixes {
		return command.Errorf("ERR more than %d prefixes", maxPrefixes)
	}
	s.Env().Tracker.Start(&s.Tracking, mode)
	return s.OKUnless(nil)
}

func parseTrackingMode(rest command.Words) (mode tracking.Mode, _ error) {
	for len(rest) > 0 {
		switch value := []byte(nil); {
		case rest.Flag("bcast"):
			mode.Broadcast = true
		case rest.Flag("optin"):
			mode.OptIn = true
		case rest.Flag("optout"):
			mode.OptOut = true
		case rest.Flag("noloop"):
			mode.NoLoop = true
		case rest.Valued("prefix", &value) && len(value) <= command.MaxKeySize:
			mode.Prefixes = append(mode.Prefixes, string(value))
		case rest.Flag("redirect"):
			return mode, command.Error("ERR REDIRECT is not supported: use RESP3, where invalidations arrive on the same connection")
		default:
			return mode, command.ErrSyntax
		}
	}
	switch {
	case mode.Prefixes != nil && !mode.Broadcast:
		return mode, command.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case mode.Broadcast && (mode.OptIn || mode.OptOut):
		return mode, command.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case mode.OptIn && mode.OptOut:
		return mode, command.Error("ERR You can't use both OPTIN and OPTOUT")
	case mode.Broadcast && mode.Prefixes == nil:
		mode.Prefixes = []string{""}
	}
	return mode, nil
}

func clientCaching(s *command.Session, _ filter.View, args [][]byte) error {
	yes, err := command.ParseSwitch(args[2], "yes", "no")
	switch t := &s.Tracking; {
	case !t.On:
		return command.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case err != nil:
		return err
	case yes && !t.OptIn:
		return command.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case !yes && !t.OptOut:
		return command.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	default:
		t.Caching = true
		return s.OKUnless(nil)
	}
}

func redirect(t *tracking.Subscriber) int64 {
	if t.On {
		return 0
	}
	return -1
}

func clientTrackingInfo(s *command.Session, _ filter.View, _ [][]byte) error {
	t := &s.Tracking
	set := command.NamesIf([]command.Flagged{
		{Name: "on", On: t.On}, {Name: "off", On: !t.On}, {Name: "bcast", On: t.Broadcast}, {Name: "optin", On: t.OptIn}, {Name: "optout", On: t.OptOut},
		{Name: "caching-yes", On: t.OptIn && t.Caching}, {Name: "caching-no", On: t.OptOut && t.Caching}, {Name: "noloop", On: t.NoLoop},
	}...)
	s.Out.Fields(
		resp.Field{Name: "flags", Value: func() { s.WriteSet(set, s.Out.String) }},
		resp.Field{Name: "redirect", Value: redirect(t)},
		resp.Field{Name: "prefixes", Value: func() { s.Out.Strings(t.Prefixes...) }},
	)
	return nil
}
