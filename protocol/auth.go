package protocol

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/command"
)

const (
	errWrongPass   = command.Error("WRONGPASS invalid username-password pair or user is disabled.")
	errHelloNoAuth = command.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
		"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol " +
		"version at the same time")
	errNoPassword = command.Error("ERR AUTH <password> called without any password configured for the default user. " +
		"Are you sure your configuration is correct?")
)

func auth(s *command.Session, _ filter.View, args [][]byte) error {
	c := clientOf(s)
	switch {
	case len(args) == 3:
		return s.OKUnless(c.logIn(args[1], args[2]))
	case c.server.Password == "":
		return errNoPassword
	default:
		return s.OKUnless(c.logIn([]byte("default"), args[1]))
	}
}

func (c *client) logIn(user, password []byte) error {
	full, readOnly := matches(password, c.server.Password), matches(password, c.server.ReadPassword)
	switch known := string(user) == "default"; {
	case known && (full || c.server.Password == ""):
		c.session.Role = command.Writer
	case known && readOnly:
		c.session.Role = command.Reader
	default:
		c.server.stats.failedLogins.Add(1)
		return errWrongPass
	}
	c.in.Limits = requestLimits
	return nil
}

func (c *client) logOut() {
	c.session.Role, c.in.Limits = command.Unauthenticated, unauthenticatedLimits
	if c.server.Password == "" {
		c.session.Role, c.in.Limits = command.Writer, requestLimits
	}
}

// matches compares digests, so that its time tells nothing of the password, not even its length.
func matches(given []byte, password string) bool {
	a, b := sha256.Sum256(given), sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && password != ""
}
