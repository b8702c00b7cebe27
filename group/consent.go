package group

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weir/weir/group/wire"
)

const (
	// consentLasts outlasts the wait for the other nodes' answers.
	consentLasts = 2 * writePatience

	adviceOnRecovery = `if its majority is lost for good, see "weir group recover --help"`
)

// consent is a waiting node's say in the founding of a group. It goes to one
// founder at a time, and a founder takes its own before it asks for the others'.
// So of two that have any node in common, at most one gets all that it needs.
type consent struct {
	lasts time.Duration

	mu sync.Mutex
	// reserved means that this node is itself founding or joining a group.
	reserved bool
	// founder is the last node that was given consent, and member the last one that
	// expected a member of its own group at this address, as after the loss of a disk.
	founder, member caller
}

// A caller is a node that made a request, and when.
type caller struct {
	wire.Route
	at time.Time
}

func (c *consent) isRecent(last caller) bool { return time.Since(last.at) < c.lasts }

// noteMember records a request that was meant for a member.
func (c *consent) noteMember(route wire.Route) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.member = caller{route, time.Now()}
}

// give consents to another node as the founder.
func (c *consent) give(founder wire.Route) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.objection(founder.From)
	if err == nil {
		c.founder = caller{founder, time.Now()}
	}
	return err
}

// take consents to this node as the founder, until release.
func (c *consent) take(id uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.objection(id)
	c.reserved = err == nil
	return err
}

// reserve refuses every founder from here on, as this node is joining a group.
func (c *consent) reserve() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserved = true
}

func (c *consent) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reserved = false
}

func (c *consent) objection(founder uint64) error {
	switch {
	case c.reserved:
		return errors.New("it is founding or joining a group at this moment")
	case c.isRecent(c.member):
		return fmt.Errorf("the group of %s has a member at this address; to take its place, give --join and an empty --dir; "+
			adviceOnRecovery, c.member.Address)
	case c.isRecent(c.founder) && c.founder.From != founder:
		return fmt.Errorf("%s has just begun to found a group; if that failed, try again in %v", c.founder.Address, c.lasts)
	}
	return nil
}
