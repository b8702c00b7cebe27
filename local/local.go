// Package local looks up items straight in the memory of a weir on the same host.
//
// A lookup is about as quick as one in a filter on the program's own heap, yet it sees every add that weir has
// acknowledged to anyone. The memory is read-only, and is shared by all the processes that open the key.
//
//	Contains --> probe the shared memory --> "maybe" ---------------------------------> answer
//	                                     \-> "absent" --> is the memory current? --yes--> answer
//	                                                               \--no--> ask over the socket
//
// Wherever the memory cannot answer, the same calls ask the server: over TCP, on macOS, while a filter that has
// grown or been replaced is mapped again, and while the server cannot vouch that its copy is current.
package local

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// ErrClosed is what lookups return after Close.
var ErrClosed = errors.New("local: closed")

// Filter is one key of a weir, whichever Bloom or cuckoo filter it holds at the
// time. A missing key holds nothing. Filter is safe for concurrent use.
type Filter struct {
	key     string
	options redis.Options
	socket  *redis.Client
	others  otherShards

	view  atomic.Pointer[view]  // nil while no memory is mapped
	cause atomic.Pointer[error] // why it is nil
	stale chan struct{}         // asks for the view to be checked

	lifetime context.Context // ends with Close
	end      context.CancelFunc
	running  sync.WaitGroup
}

// Open connects to a weir, and maps a key's memory if it can. The address is a URL:
// unix://[:PASSWORD@]PATH[?db=N], redis://[:PASSWORD@]HOST:PORT[/DB], or rediss:// for TLS.
// The read-only password is enough. The context bounds only this call.
func Open(ctx context.Context, address, key string) (*Filter, error) {
	options, err := redis.ParseURL(address)
	if err != nil { // It may quote the password.
		return nil, errors.New("local: the address is not a URL such as unix:///run/weir/weir.sock or redis://HOST:PORT")
	}
	return OpenWith(ctx, options, key)
}

// OpenWith is Open for options that a URL cannot give, such as a client's certificate.
func OpenWith(ctx context.Context, options *redis.Options, key string) (*Filter, error) {
	f := &Filter{key: key, options: *options, stale: make(chan struct{}, 1)}
	f.options.ContextTimeoutEnabled = true
	lookups := f.options
	f.socket = redis.NewClient(&lookups)
	if err := f.socket.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("local: %w", err), f.socket.Close())
	}
	f.lifetime, f.end = context.WithCancel(context.Background())
	if f.socket.Options().Network != "unix" || options.TLSConfig != nil {
		f.replaceView(nil, errors.New("memory is shared only over a Unix socket"))
		return f, nil
	}
	f.replaceView(f.attach(ctx))
	f.running.Go(f.keepAttached)
	return f, nil
}

// Contains reports whether an item may have been added. False is certain, unless there is an error.
// It does not allocate when the memory answers.
func (f *Filter) Contains(ctx context.Context, item []byte) (bool, error) {
	if v := f.view.Load(); v != nil {
		if found, stands := v.contains(item); stands {
			return found, nil
		}
	}
	var found [1]bool
	err := f.ask(ctx, [][]byte{item}, found[:])
	return found[0], err
}

// chunkSize is how many items share one check of the header. A write that
// moves a cuckoo filter's items sends no more than these to the socket.
const chunkSize = 1024

// ContainsAll sets answers[i] as Contains would for items[i], several times faster than those calls.
// Answers must be at least as long as items. After an error, every answer that is not known is true.
func (f *Filter) ContainsAll(ctx context.Context, items [][]byte, answers []bool) error {
	if len(answers) < len(items) {
		return fmt.Errorf("local: %d answers cannot hold those for %d items", len(answers), len(items))
	}
	for len(items) > 0 {
		n := min(len(items), chunkSize)
		if v := f.view.Load(); v == nil || !v.containsAll(items[:n], answers[:n]) {
			if err := f.ask(ctx, items[:n], answers[:n]); err != nil {
				fill(answers[:len(items)], true)
				return err
			}
		}
		items, answers = items[n:], answers[n:]
	}
	return nil
}

// Rejects reports whether the memory alone shows that no row has this id: the filter
// is trusted to hold every id, is current, and lacks this one. It never uses the socket.
func (f *Filter) Rejects(id []byte) bool {
	v := f.view.Load()
	if v == nil {
		return false
	}
	if !v.sameGeneration() {
		f.requestCheck()
		return false
	}
	before := v.begin()
	return v.header.Trusted.Load() && v.readable && !v.probe(id) && v.absentStands(before)
}

// Shared returns nil while the key's memory is mapped, and otherwise why every lookup uses the socket.
func (f *Filter) Shared() error {
	switch v := f.view.Load(); {
	case v == nil:
		return *f.cause.Load()
	case !v.served():
		return errOutdated
	case !v.readable:
		return errOpaque
	}
	return nil
}

var (
	errOpaque   = errors.New("only the server can read what the key holds at present")
	errOutdated = errors.New("the filter has changed, or the server is silent, and the key is being opened again")
)

// ask uses the socket. It copies the items, so that the callers' own can stay on their stacks.
func (f *Filter) ask(ctx context.Context, items [][]byte, found []bool) error {
	fill(found, true)
	if f.lifetime.Err() != nil {
		return ErrClosed
	}
	f.requestCheck()
	args := make([]any, len(items))
	for i, item := range items {
		args[i] = string(item)
	}
	answers, err := f.lookUp(ctx, args)
	switch {
	case err != nil && f.lifetime.Err() != nil:
		return ErrClosed
	case err != nil:
		return fmt.Errorf("local: %w", err)
	}
	copy(found, answers)
	return nil
}

func fill(flags []bool, value bool) {
	for i := range flags {
		flags[i] = value
	}
}

// Close gives back the memory and the connections. Lookups that are under way either finish or return ErrClosed.
func (f *Filter) Close() error {
	f.end()
	f.running.Wait()
	f.replaceView(nil, ErrClosed)
	f.others.close()
	if err := f.socket.Close(); !errors.Is(err, redis.ErrClosed) {
		return err
	}
	return nil
}
