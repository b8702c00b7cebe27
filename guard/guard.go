package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/url"
	"reflect"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	// ErrNotFound means that the row does not exist.
	ErrNotFound = errors.New("guard: not found")
	// ErrUnavailable means that a read could not find out. The error also wraps the cause.
	ErrUnavailable = errors.New("guard: could not find out")
	// ErrUnannounced means that a change was committed, but readers may not
	// see it yet. Repeat the call with a nil commit.
	ErrUnannounced = errors.New("guard: committed, but not announced to readers")
	// ErrClosed is why a read fails after Close.
	ErrClosed = errors.New("guard: closed")
)

// ID is the type of a row's key.
type ID interface {
	~string | ~int | ~int32 | ~int64 | ~uint | ~uint32 | ~uint64
}

// Loader fetches rows from the primary database, leaving out the ids that do
// not exist. It must return when ctx ends. The context has the values of one
// of the callers that share the load, but not its deadline.
type Loader[K ID, V any] func(ctx context.Context, ids []K) (map[K]V, error)

// Config says where the filter and the cache are. The first three fields are required.
type Config struct {
	Weir   redis.UniversalClient
	Cache  redis.UniversalClient // a single node or a cluster
	Filter string                // the key in weir, of a Bloom or cuckoo filter

	// Local, if set, is that key as package local opens it. It rejects absent ids before the cache is asked.
	Local Rejecter

	// Prefix starts each key in the cache. The default is "guard:FILTER:", with the
	// name URL-escaped so that no id can reach another filter's keys.
	Prefix string
	// TTL is the longest that a value stays fresh, five minutes by default.
	// Jitter takes up to a quarter off.
	TTL time.Duration
	// Stale is how much longer a value is served while it awaits a refresh. The default is TTL.
	Stale time.Duration
	// LocalLoads caps this Guard's loads while weir or the cache is down. The default is 8.
	LocalLoads int
	// Timeout is how long a read gives weir or the cache to answer. The default is a second.
	Timeout time.Duration
	// Marshal and Unmarshal encode values. The default is encoding/json.
	Marshal   func(any) ([]byte, error)
	Unmarshal func([]byte, any) error
	// Logger receives outages and failed refreshes. The default is slog.Default.
	Logger *slog.Logger
}

// complete checks the fields, and fills in the defaults.
func (c *Config) complete() error {
	switch {
	case c.Weir == nil || c.Cache == nil || c.Filter == "":
		return errors.New("guard: Weir, Cache and Filter are required")
	case c.TTL < 0 || c.Stale < 0 || c.LocalLoads < 0 || c.Timeout < 0:
		return errors.New("guard: TTL, Stale, LocalLoads and Timeout must not be negative")
	case c.TTL > 0 && c.TTL < time.Millisecond || c.Timeout > 0 && c.Timeout < time.Millisecond:
		return errors.New("guard: TTL and Timeout must be at least a millisecond")
	case (c.Marshal == nil) != (c.Unmarshal == nil):
		return errors.New("guard: Marshal and Unmarshal go together")
	}
	if c.Marshal == nil {
		c.Marshal, c.Unmarshal = json.Marshal, json.Unmarshal
	}
	c.Prefix = cmp.Or(c.Prefix, "guard:"+url.QueryEscape(c.Filter)+":")
	c.TTL = cmp.Or(c.TTL, 5*time.Minute)
	c.Stale = cmp.Or(c.Stale, c.TTL)
	c.LocalLoads = cmp.Or(c.LocalLoads, 8)
	c.Timeout = cmp.Or(c.Timeout, time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default()).With("filter", c.Filter)
	return nil
}

// Guard reads one kind of row. It is safe for concurrent use.
type Guard[K ID, V any] struct {
	config     Config
	loader     Loader[K, V]
	weir       *weir[K]
	cache      *cache[K]
	localLoads chan struct{} // a semaphore
	rejections atomic.Uint64 // by config.Local

	lifetime context.Context // ends with Close
	close    context.CancelFunc
	running  sync.WaitGroup // flights and loaders

	mu      sync.Mutex
	lookups map[K]*lookup // the ids that flights are working on
}

// New returns a Guard. It makes no connection, so it works during an outage.
func New[K ID, V any](config Config, loader Loader[K, V]) (*Guard[K, V], error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	if loader == nil {
		return nil, errors.New("guard: a loader is required")
	}
	g := &Guard[K, V]{
		config:     config,
		loader:     loader,
		weir:       newWeir[K](config),
		cache:      newCache[K](config),
		localLoads: make(chan struct{}, config.LocalLoads),
		lookups:    map[K]*lookup{},
	}
	g.lifetime, g.close = context.WithCancel(context.Background())
	return g, nil
}

// Close cancels the loads in progress, and waits until they have returned and
// given up their leases. Close the two clients afterwards, which also ends any
// command still waiting for a silent server.
func (g *Guard[K, V]) Close() {
	g.mu.Lock() // so that no flight starts once the wait has begun
	g.close()
	g.mu.Unlock()
	g.running.Wait()
}

// formatID spells an id as the database does, whatever String method its type has.
func formatID[K ID](id K) string {
	switch v := reflect.ValueOf(id); {
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10)
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10)
	default:
		return v.String()
	}
}
