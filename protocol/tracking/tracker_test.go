package tracking

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

type countingSink struct {
	Sink
	pushes int
}

func (s *countingSink) Push([]byte) { s.pushes++ }

func (*countingSink) DropPushes() {}

func TestTrackerTellsEachSubscriberAsItAsked(t *testing.T) {
	var tracker Tracker
	var reader, writer, listener countingSink
	subscribers := []*Subscriber{{Sink: &reader}, {Sink: &writer}, {Sink: &listener}}
	for i, mode := range []Mode{{}, {NoLoop: true}, {Broadcast: true, Prefixes: []string{"user"}}} {
		tracker.Start(subscribers[i], mode)
	}
	tracker.Register(subscribers[0], []byte("users"))
	tracker.Register(subscribers[1], []byte("users"))
	tracker.Writer = subscribers[1]
	for _, name := range []string{"users", "users", "orders"} {
		tracker.Invalidate(name)
	}
	assert.Equal(t, []int{1, 0, 2}, []int{reader.pushes, writer.pushes, listener.pushes})

	tracker.Register(subscribers[0], []byte("users"))
	for _, s := range subscribers {
		tracker.Stop(s)
	}
	count, keys := tracker.Size()
	assert.Equal(t, []int{0, 0}, []int{count, keys})
}
