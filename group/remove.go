package group

import (
	"context"
	"errors"
	"fmt"
)

// Remove takes a member, named by its id or its address, out of the group for good.
func (g *Group) Remove(ctx context.Context, which string) error {
	if err := g.Confirm(); err != nil {
		return err
	}
	members := g.loop.memberList()
	leaving, err := chooseRemoval(members, g.survey(ctx, members), which)
	if err != nil {
		return err
	}
	err = g.loop.changeUntil(ctx, func() *change {
		if g.loop.state.isRemoved(leaving.ID) {
			return nil
		}
		return &change{action: removeMember, profile: leaving}
	})
	// A node that removes itself may hear of it from another member, and stop, before it applies the change.
	if leaving.ID == g.me.id && errors.Is(context.Cause(g.life.ctx), errRemoved) {
		return nil
	}
	return err
}

// chooseRemoval finds the member that is meant, and checks that the others can go on without it.
func chooseRemoval(members []member, statuses []MemberStatus, which string) (profile, error) {
	var found []member
	var voters, reachable int
	for i, m := range members {
		switch {
		case statuses[i].ID == which || m.Address == which:
			found = append(found, m)
		case m.votes:
			voters++
			if statuses[i].Reachable {
				reachable++
			}
		}
	}
	switch {
	case len(found) == 0:
		return profile{}, fmt.Errorf("no member has the id or address %.128q", which)
	case len(found) > 1:
		return profile{}, fmt.Errorf("%d members have that address; give an id", len(found))
	case voters == 0:
		return profile{}, errors.New("that is the group's only voter")
	case found[0].votes && 2*reachable <= voters:
		return profile{}, fmt.Errorf("the group would have no majority: of the other %d voters, %d answer", voters, reachable)
	}
	return found[0].profile, nil
}
