package migrate

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxBacklog bounds the memory of the changes that wait for the target.
	maxBacklog = 1 << 30
	// batchSize is the memory of the changes that go to the target at once, unless one transaction has more.
	batchSize = 2 << 20
	// reconnectLimit is how long the source may be unreachable.
	reconnectLimit = time.Minute
)

// A batch is whole transactions, and the offset up to which it covers the stream.
type batch struct {
	changes []change
	size    int
	offset  int64
}

// A feed reads a primary's changes as fast as they come, whatever the target is
// doing, because a primary drops a replica whose output buffer grows too large.
type feed struct {
	server     *redis.Options
	replica    *replica
	translator *translator
	arrived    chan struct{}
	ended      chan error

	mu      sync.Mutex
	backlog []batch
	size    int
}

// openFeed starts a feed, which lasts until ctx ends.
func openFeed(ctx context.Context, server *redis.Options, pattern string) (*feed, error) {
	r, err := attach(ctx, server, anywhere)
	if err != nil {
		return nil, err
	}
	f := &feed{
		server: server, replica: r, translator: newTranslator(server.DB, pattern),
		arrived: make(chan struct{}, 1), ended: make(chan error, 1), backlog: []batch{{offset: r.offset}},
	}
	go func() { f.ended <- f.run(ctx) }()
	return f, nil
}

// run ends only with an error.
func (f *feed) run(ctx context.Context) error {
	for {
		err := f.readCommand()
		if isDisconnection(err) {
			err = f.reconnect(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (f *feed) readCommand() error {
	command, err := f.replica.next()
	if err != nil {
		return err
	}
	changes, whole, err := f.translator.translate(command, f.replica.offset)
	if err != nil || !whole {
		return err
	}
	return f.put(changes, f.replica.offset)
}

func (f *feed) reconnect(ctx context.Context) error {
	f.replica.close()
	for lost := time.Now(); ; {
		r, err := attach(ctx, f.server, f.replica.position)
		if err == nil {
			f.replica = r
			return nil
		}
		if !isDisconnection(err) || time.Since(lost) > reconnectLimit || sleep(ctx, probeInterval) != nil {
			return fmt.Errorf("the connection was lost: %w", err)
		}
	}
}

func (f *feed) put(changes []change, offset int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.backlog) == 0 || f.backlog[len(f.backlog)-1].size >= batchSize {
		f.backlog = append(f.backlog, batch{})
	}
	last := &f.backlog[len(f.backlog)-1]
	last.changes, last.offset = append(last.changes, changes...), offset
	for _, c := range changes {
		last.size, f.size = last.size+c.size(), f.size+c.size()
	}
	if f.size > maxBacklog {
		return errors.New("1 GiB of its changes are waiting for the target; move fewer filters at once, with --match")
	}
	f.wake()
	return nil
}

func (f *feed) wake() {
	select {
	case f.arrived <- struct{}{}:
	default:
	}
}

// take empties the backlog.
func (f *feed) take() []batch {
	f.mu.Lock()
	defer f.mu.Unlock()
	batches := f.backlog
	f.backlog, f.size = nil, 0
	return batches
}
