package follow

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// surveyCounter is a database that only counts its surveys.
type surveyCounter struct {
	database
	surveys atomic.Int64
}

func (c *surveyCounter) survey(context.Context, []*Table) error {
	c.surveys.Add(1)
	return nil
}

func TestAStormOfDoubtsOpensFewConnections(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := new(surveyCounter)
		s := &Stream{db: db, changed: make(chan struct{}, 1)}
		s.ctx, s.end = context.WithCancelCause(t.Context())
		s.workers.Go(func() { s.end(s.survey()) })
		for range 1000 {
			signal(s.changed)
			time.Sleep(time.Millisecond)
		}
		s.end(nil)
		s.workers.Wait()
		require.InDelta(t, int64(time.Second/leastSurveyGap), db.surveys.Load(), 3)
	})
}
