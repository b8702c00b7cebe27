package protocol

import (
	"crypto/sha256"
	"crypto/subtle"

	"github.com/weir/weir/filter"
)

// role is what a connection may do. Each includes those before it.
type role uint8

const (
	stranger role = iota
	reader
	writer
)

const (
	errNoAuth      = replyError("NOAUTH Authentication required.")
	errWrongPass   = replyError("WRONGPASS invalid username-password pair or user is disabled.")
	errHelloNoAuth = replyError("NOAUTH HELLO must be called with the client already authenticated, otherwise the " +
		"HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and select the RESP protocol " +
		"version at the same time")
	errNoPassword = replyError("ERR AUTH <password> called without any password configured for the default user. " +
		"Are you sure your configuration is correct?")
)

func (c *client) errForbidden(cmd *command) error {
	if c.role == stranger {
		return errNoAuth
	}
	return replyErrorf("NOPERM the read-only password has no permissions to run the '%s' command", cmd.name)
}

func auth(c *client, _ filter.View, args [][]byte) error {
	switch {
	case len(args) == 3:
		return c.okUnless(c.logIn(args[1], args[2]))
	case c.server.Password == "":
		return errNoPassword
	default:
		return c.okUnless(c.logIn([]byte("default"), args[1]))
	}
}

func (c *client) logIn(user, password []byte) error {
	full, readOnly := matches(password, c.server.Password), matches(password, c.server.ReadPassword)
	switch known := string(user) == "default"; {
	case known && (full || c.server.Password == ""):
		c.role = writer
	case known && readOnly:
		c.role = reader
	default:
		c.server.stats.failedLogins.Add(1)
		return errWrongPass
	}
	c.in.Limits = requestLimits
	return nil
}

func (c *client) logOut() {
	if c.role, c.in.Limits = stranger, strangerLimits; c.server.Password == "" {
		c.role, c.in.Limits = writer, requestLimits
	}
}

// matches compares digests, so that its time tells nothing of the password, not even its length.
func matches(given []byte, password string) bool {
	a, b := sha256.Sum256(given), sha256.Sum256([]byte(password))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && password != ""
}
