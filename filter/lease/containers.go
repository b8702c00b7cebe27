package lease

import "container/heap"

// list keeps its links in its members, so that moving one allocates nothing.
type list[T any] struct {
	head, tail *link[T]
	len        int
}

type link[T any] struct {
	prev, next *link[T]
	owner      *T // nil unless listed
}

func (l *list[T]) first() *T { return l.head.owner }

func (l *list[T]) push(k *link[T], owner *T) {
	*k = (link[T]{prev: l.tail, owner: owner})
	if l.tail == nil {
		l.head = k
	} else {
		l.tail.next = k
	}
	l.tail = k
	l.len++
}

func (l *list[T]) remove(k *link[T]) {
	if k.prev == nil {
		l.head = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		l.tail = k.prev
	} else {
		k.next.prev = k.prev
	}
	*k = link[T]{}
	l.len--
}

// queue is a heap with the lowest rank first.
type queue[T interface {
	rank() int64
	index() *int
}] []T

// slot is where a member stands in its queue.
type slot int

func (s *slot) index() *int { return (*int)(s) }

func (q *queue[T]) add(member T)    { heap.Push(q, member) }
func (q *queue[T]) remove(member T) { heap.Remove(q, *member.index()) }
func (q *queue[T]) rerank(member T) { heap.Fix(q, *member.index()) }

func (q queue[T]) Len() int           { return len(q) }
func (q queue[T]) Less(i, j int) bool { return q[i].rank() < q[j].rank() }

func (q queue[T]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	*q[i].index(), *q[j].index() = i, j
}

func (q *queue[T]) Push(member any) {
	*member.(T).index() = len(*q)
	*q = append(*q, member.(T))
}

func (q *queue[T]) Pop() any {
	last := len(*q) - 1
	member := (*q)[last]
	clear((*q)[last:])
	*q = (*q)[:last]
	return member
}
