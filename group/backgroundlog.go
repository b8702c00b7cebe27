package group

import (
	"context"
	"log/slog"
)

// backgroundLog writes the lines that are logged under the group's lock from
// another goroutine, as they may go to a file on a disk that has stalled.
type backgroundLog struct {
	slog.Handler
	records *queue[slog.Record]
}

func newBackgroundLog(handler slog.Handler) *backgroundLog {
	return &backgroundLog{Handler: handler, records: newQueue[slog.Record]()}
}

func (l *backgroundLog) Handle(_ context.Context, record slog.Record) error {
	l.records.push(record.Clone())
	return nil
}

func (l *backgroundLog) run(ctx context.Context) error {
	return l.records.consume(ctx, func(records []slog.Record) error {
		l.write(records)
		return nil
	})
}

// flush writes what is left once run has returned.
func (l *backgroundLog) flush() { l.write(l.records.take(nil)) }

func (l *backgroundLog) write(records []slog.Record) {
	for _, record := range records {
		_ = l.Handler.Handle(context.Background(), record) // a Logger ignores this error too
	}
}
