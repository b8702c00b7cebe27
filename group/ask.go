package group

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/weir/weir/group/wire"
)

const askPath = "/v1/ask"

// Ask puts a question of the server's own to another member, whose [Config.Answer] replies.
// Both travel as JSON. Questions may come hundreds of times a second, so they keep their connection.
func (g *Group) Ask(ctx context.Context, member uint64, question, reply any) error {
	address, route := g.loop.locate(member)
	if address == "" {
		return errors.New("it is not in the group")
	}
	return g.asker.Call(ctx, address, askPath, route, question, reply)
}

func (g *Group) answerAsk(ctx context.Context, _ wire.Route, body io.Reader) (any, error) {
	var question json.RawMessage
	if err := json.NewDecoder(body).Decode(&question); err != nil {
		return nil, err
	}
	return g.config.Answer(ctx, question)
}
