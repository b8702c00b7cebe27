package wire

import (
	"bytes"
	"context"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protodelim"
)

const (
	// maxQueued is reached only while a member cannot be reached. Raft sends again what matters.
	maxQueued  = 4096
	redialTime = 50 * time.Millisecond
	idleTime   = time.Minute
)

// Links sends Raft's messages, or loses them. Each member gets two streams, so
// that heartbeats and lookups never wait behind a large write.
type Links struct {
	Client
	// Locate gives a member's address, and the route to it.
	Locate func(member uint64) (address string, _ Route)
	// Prepare completes a message just before it is sent, or returns false to drop it.
	// It may wait for the disk, which holds up only that message's stream.
	Prepare func(*raftpb.Message) bool
	// Lost reports that messages to a member did not arrive.
	Lost func(member uint64, cause error)

	mu      sync.Mutex
	links   map[lane]*link
	running sync.WaitGroup
}

// A lane names one of the two streams to a member. The bulk one carries entries.
type lane struct {
	member uint64
	bulk   bool
}

// A link is a lane's queue, and the stream that its goroutine sends on.
type link struct {
	lane
	queue  []*raftpb.Message
	wake   chan struct{}
	stream *stream
}

// Send never waits. Once ctx has ended, Wait for the links to close.
func (ls *Links) Send(ctx context.Context, m *raftpb.Message) {
	to := lane{m.GetTo(), m.GetType() == raftpb.MsgApp || m.GetType() == raftpb.MsgProp}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l := ls.links[to]
	if l == nil {
		l = &link{lane: to, wake: make(chan struct{}, 1)}
		if ls.links == nil {
			ls.links = map[lane]*link{}
		}
		ls.links[to] = l
		ls.running.Go(func() { ls.run(ctx, l) })
	}
	if len(l.queue) < maxQueued && !l.holdsProposal(m) {
		l.queue = append(l.queue, m)
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// holdsProposal keeps resends from piling up on a slow link, ahead of the next proposal.
func (l *link) holdsProposal(m *raftpb.Message) bool {
	return m.GetType() == raftpb.MsgProp && slices.ContainsFunc(l.queue, func(queued *raftpb.Message) bool {
		return queued.GetType() == raftpb.MsgProp && bytes.Equal(queued.GetEntries()[0].GetData(), m.GetEntries()[0].GetData())
	})
}

// Wait returns once every link has closed.
func (ls *Links) Wait() { ls.running.Wait() }

func (ls *Links) run(ctx context.Context, l *link) {
	defer l.hangUp()
	var messages []*raftpb.Message
	for used, checks := true, time.Tick(idleTime); ctx.Err() == nil; {
		select {
		case <-l.wake:
			used, messages = true, ls.take(l, messages)
			if err := ls.deliver(ctx, l, messages); err != nil {
				ls.backOff(ctx, l, err)
			}
			clear(messages)
		case <-checks:
			if !used && ls.retire(l) {
				return
			}
			used = false
		case <-ctx.Done():
		}
	}
}

func (ls *Links) take(l *link, spare []*raftpb.Message) (messages []*raftpb.Message) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	messages, l.queue = l.queue, spare[:0]
	return messages
}

func (ls *Links) deliver(ctx context.Context, l *link, messages []*raftpb.Message) (err error) {
	if len(messages) == 0 {
		return nil
	}
	if l.stream == nil || l.stream.open.Err() != nil {
		address, route := ls.Locate(l.member)
		l.stream, err = ls.openStream(ctx, address, route)
		if err != nil {
			return err
		}
	}
	for _, m := range messages {
		if !ls.Prepare(m) {
			continue
		}
		if _, err := protodelim.MarshalTo(l.stream.output, m); err != nil {
			return err
		}
	}
	return l.stream.output.Flush()
}

func (ls *Links) backOff(ctx context.Context, l *link, cause error) {
	l.hangUp()
	select {
	case <-time.After(redialTime):
		ls.Lost(l.member, cause)
	case <-ctx.Done():
	}
}

// retire forgets an idle link, unless a message has just arrived for it.
func (ls *Links) retire(l *link) bool {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(l.queue) == 0 {
		delete(ls.links, l.lane)
	}
	return len(l.queue) == 0
}

func (l *link) hangUp() {
	if l.stream != nil {
		l.stream.close()
		l.stream = nil
	}
}
