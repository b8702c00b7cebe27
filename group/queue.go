package group

import (
	"context"
	"iter"
	"sync"
)

// A queue never makes Raft wait. Raft's own flow control bounds it.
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

// drain yields all that is queued, again and again until ctx ends.
func (q *queue[T]) drain(ctx context.Context) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for items := []T(nil); ; clear(items) {
			select {
			case <-q.wake:
			case <-ctx.Done():
				return
			}
			q.mu.Lock()
			items, q.items = q.items, items[:0]
			q.mu.Unlock()
			if len(items) > 0 && !yield(items) {
				return
			}
		}
	}
}
