// Package share lets processes on the same host read filters straight from the server's memory.
// Package local is the client, and package sharing has the rules that both follow.
//
//	LOCAL.OPEN --> Hub.Open --> moves the key's slabs into sealed files --> descriptors, to the client
//	Keyspace.Apply --> mirror --> the key's header <-- renewal, from the gate
//
// The package keeps these invariants:
//
//   - Nothing is moved, mapped or renewed until a client opens a key.
//   - Every file is sealed before it is sent, and the server waits for no client.
//   - A header is renewed for one term at most, and only after the markers exist.
//     A server that finds a marker waits out that term before it takes any write.
//   - The hub holds no more descriptors than it is allowed. A key that needs more is not shared.
package share

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/clock"
	"github.com/weir/weir/internal/sharing"
	"github.com/weir/weir/internal/slab"
)

// docs/local.md states the term.
const (
	// term is the longest that a header stays current without a renewal. It must exceed [clock.MaxOversight].
	term     = 250 * time.Millisecond
	renewGap = 25 * time.Millisecond
	// sweepGap is how long a key or a file may stay shared with no use. A client that opens
	// and closes a key in a loop therefore cannot make the server copy it again and again.
	sweepGap = time.Second
)

var (
	errTooManyKeys  = errors.New("too many keys are shared")
	errTooManyFiles = errors.New("the server has no descriptors left for shared memory; see ulimit -n")
	errKeepsMoving  = errors.New("the filter keeps changing its size")
)

// Options describe the node that shares its memory.
type Options struct {
	Keyspace *filter.Keyspace
	// CurrentUntil is the gate's time for a key. It may be called under the keyspace's lock, so it must not block.
	CurrentUntil func(filter.Key) clock.Time
	// Markers are paths at which the next server would look for signs of this one.
	Markers []string
	// MaxFiles is how many descriptors the hub may hold.
	MaxFiles int
}

// Hub shares one keyspace. It is safe for concurrent use.
type Hub struct {
	options Options
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	// moving comes before the keyspace's lock, and may be held for long.
	moving  sync.Mutex
	headers *file // nil until the first Open
	unused  []int // headers
	mirrors map[filter.Key]*mirror
	files   map[*slab.Slab]*file

	// mu is held briefly, and never while waiting for another lock.
	mu       sync.Mutex
	attached map[int64]*mirror // by client
}

// New returns a hub that shares nothing yet.
func New(options Options) *Hub {
	h := &Hub{options: options, files: map[*slab.Slab]*file{}, mirrors: map[filter.Key]*mirror{}, attached: map[int64]*mirror{}}
	h.ctx, h.stop = context.WithCancel(context.Background())
	return h
}

// Open shares a key with a client, in place of any that it had, until Leave. It passes send
// an encoded description and descriptors, which are valid only during that call.
func (h *Hub) Open(client int64, key filter.Key, send func(description []byte, files []int) error) error {
	asked := clock.Now()
	h.moving.Lock()
	defer h.moving.Unlock()
	if err := h.start(); err != nil {
		return err
	}
	m, err := h.mirrorOf(key)
	if err != nil {
		return err
	}
	description, files, err := h.describe(m)
	if err != nil {
		return err
	}
	h.mu.Lock()
	h.attached[client] = m
	h.mu.Unlock()
	m.renew()
	description.Asked = asked
	return send(description.Encode(), files)
}

// Leave says that a client has gone, whether or not it had opened a key.
func (h *Hub) Leave(client int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.attached, client)
}

// start makes the headers and the markers, if this is the first Open.
func (h *Hub) start() error {
	if err := h.ctx.Err(); err != nil || h.headers != nil {
		return err
	}
	headers, err := newSmallFile(sharing.HeadersSize)
	if err != nil {
		return err
	}
	if err := h.leaveMarkers(); err != nil {
		headers.close()
		return err
	}
	h.headers = headers
	for i := range sharing.MaxKeys {
		h.unused = append(h.unused, i)
	}
	h.running.Go(func() { h.every(renewGap, h.renew) })
	h.running.Go(func() { h.every(sweepGap, h.sweep) })
	return nil
}

func (h *Hub) every(gap time.Duration, do func()) {
	for ticks := time.Tick(gap); ; {
		select {
		case <-ticks:
			do()
		case <-h.ctx.Done():
			return
		}
	}
}

func (h *Hub) mirrorOf(key filter.Key) (*mirror, error) {
	if m := h.mirrors[key]; m != nil {
		return m, nil
	}
	if len(h.unused) == 0 {
		return nil, errTooManyKeys
	}
	index := h.unused[len(h.unused)-1]
	h.unused = h.unused[:len(h.unused)-1]
	m := &mirror{key: key, index: index, header: &sharing.Headers(h.headers.mapping.Bytes)[index], gate: h.options.CurrentUntil}
	h.mirrors[key] = m
	h.options.Keyspace.Rearrange(func(filter.View) { h.options.Keyspace.SetMirror(key, m) })
	return m, nil
}

// describe moves a key's slabs into files. The filter may grow or be replaced meanwhile, so it looks again afterwards.
func (h *Hub) describe(m *mirror) (description sharing.Description, files []int, err error) {
	const attempts = 4
	for range attempts {
		var slabs []*slab.Slab
		h.options.Keyspace.ReadLong(func(v filter.View) { description, slabs = m.describe(v) })
		unshared := slices.DeleteFunc(slices.Clone(slabs), func(s *slab.Slab) bool { return h.files[s] != nil })
		if len(unshared) == 0 {
			files = []int{h.headers.descriptor}
			for _, s := range slabs {
				files = append(files, h.files[s].descriptor)
				description.Offsets = append(description.Offsets, h.files[s].offset)
			}
			return description, files, nil
		}
		if 1+len(h.files)+len(unshared) > h.options.MaxFiles {
			return description, nil, errTooManyFiles
		}
		for _, s := range unshared {
			if err := h.move(s); err != nil && !errors.Is(err, errFreed) {
				return description, nil, err
			}
		}
	}
	return description, nil, errKeepsMoving
}

// inUse returns the mirrors that some client is attached to.
func (h *Hub) inUse() map[*mirror]bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	mirrors := map[*mirror]bool{}
	for _, m := range h.attached {
		mirrors[m] = true
	}
	return mirrors
}

func (h *Hub) renew() {
	for m := range h.inUse() {
		m.renew()
	}
}

func (h *Hub) sweep() {
	h.moving.Lock()
	defer h.moving.Unlock()
	h.keepOnly(h.inUse())
}

// keepOnly drops all other mirrors, and the files that the kept ones do not need.
func (h *Hub) keepOnly(kept map[*mirror]bool) {
	keyspace := h.options.Keyspace
	for key, m := range h.mirrors {
		if !kept[m] {
			m.retire()
			keyspace.Rearrange(func(filter.View) { keyspace.SetMirror(key, nil) })
			delete(h.mirrors, key)
			h.unused = append(h.unused, m.index)
		}
	}
	for _, s := range h.needless() {
		h.moveBack(s)
	}
}

// needless lists the slabs whose files can go. A large slab keeps its file while it lives, as a second move would be slow.
func (h *Hub) needless() (slabs []*slab.Slab) {
	if len(h.files) == 0 {
		return nil
	}
	h.options.Keyspace.ReadLong(func(filter.View) {
		needed := map[*slab.Slab]bool{}
		for _, m := range h.mirrors {
			for _, s := range m.layout.slabs {
				needed[s] = true
			}
		}
		for s := range h.files {
			if s.Freed() || !needed[s] && (!s.Mapped() || h.ctx.Err() != nil) {
				slabs = append(slabs, s)
			}
		}
	})
	return slabs
}

// Close sends every client back to the socket, and so lets the next server start at once.
// It must come before the keyspace is closed, and before a member gives back its lease.
func (h *Hub) Close() {
	h.stop()
	h.moving.Lock() // so that an Open that is under way has started what it will
	headers := h.headers
	h.moving.Unlock()
	h.running.Wait()
	if headers == nil {
		return
	}
	h.moving.Lock()
	defer h.moving.Unlock()
	h.keepOnly(nil)
	headers.close()
	h.headers = nil
	h.removeMarkers()
}
