package group

import (
	"context"
	"slices"
)

// VoterEndpoints asks each voter where its clients reach it. The keys are their ids, and a voter that does not answer has "".
func (g *Group) VoterEndpoints(ctx context.Context) map[string]string {
	endpoints := map[string]string{}
	voters := slices.DeleteFunc(g.loop.memberList(), func(m member) bool { return !m.votes })
	for _, status := range g.survey(ctx, voters) {
		endpoints[status.ID] = status.Endpoint
	}
	return endpoints
}
