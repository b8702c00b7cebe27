package group

import (
	"context"
	"sync"
)

// A queue hands work from the loop to one worker, and never makes the loop wait.
// It has no limit of its own, as Raft's flow control bounds what is pushed.
type queue[T any] struct {
	mu    sync.Mutex
	items []T
	wake  chan struct{}
}

func newQueue[T any]() *queue[T] { return &queue[T]{wake: make(chan struct{}, 1)} }

func (q *queue[T]) push(item T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items = append(q.items, item)
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// take returns all that is queued, and reuses spare for what comes next.
func (q *queue[T]) take(spare []T) (items []T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	items, q.items = q.items, spare[:0]
	return items
}

// consume passes all that is queued to handle, again and again, until that fails or ctx ends.
func (q *queue[T]) consume(ctx context.Context, handle func([]T) error) error {
	var items []T
	for {
		select {
		case <-q.wake:
		case <-ctx.Done():
			return nil
		}
		items = q.take(items)
		if err := handle(items); err != nil {
			return err
		}
		clear(items)
	}
}
