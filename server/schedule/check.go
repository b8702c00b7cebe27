package schedule

import (
	"context"
	"errors"
	"time"

	"github.com/weir/weir/source/follow"
)

const checkTimeout = time.Minute

// Check tries a filter's source as the server would, and changes nothing.
func (f Filter) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, checkTimeout, errors.New("the source gave no answer within a minute"))
	defer cancel()
	if f.Follow == nil {
		return f.Source.Try(ctx)
	}
	tables, server := follow.Check(ctx, followSpec([]Filter{f}))
	if scan, ok := tables[0].Scan(); ok {
		return errors.Join(server, f.Source.WithQuery(scan.Query).Try(ctx))
	}
	return errors.Join(server, tables[0].Problem())
}
