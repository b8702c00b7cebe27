package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/guard"
)

// service is one process of the product service.
type service struct {
	job
	store
	db    *pgxpool.Pool
	cache redis.UniversalClient
	send  func(context.Context, ...*pgx.QueuedQuery) error

	queries, roundTrips, hidden atomic.Int64

	mu    sync.Mutex
	spans []span
}

// span is when a query ran, in Unix nanoseconds.
type span struct{ From, To int64 }

// newService connects to everything. The connections end with the process.
func newService(ctx context.Context, j job) (s *service, err error) {
	s = &service{job: j}
	connections := 4
	if j.QueryTime > 0 {
		connections = maxLoads
	}
	if s.db, err = pgxpool.New(ctx, fmt.Sprintf("%s&pool_max_conns=%d", j.Postgres, connections)); err != nil {
		return nil, err
	}
	s.send = func(ctx context.Context, queries ...*pgx.QueuedQuery) error {
		return s.db.SendBatch(ctx, &pgx.Batch{QueuedQueries: queries}).Close()
	}
	if j.Traffic.flood() {
		s.mergeQueries(ctx)
	}
	if j.OnCluster {
		s.cache = redis.NewClusterClient(&redis.ClusterOptions{Addrs: j.Cluster, NewClient: s.connect})
	} else {
		s.cache = s.connect(&redis.Options{Addr: j.Cache})
	}
	var filter *redis.Client
	if address, ok := j.Filters[j.Strategy]; ok {
		filter = s.connect(&redis.Options{Addr: address})
	}
	if j.Strategy == weir || j.Strategy == following {
		s.store, err = guard.New(guard.Config{Weir: filter, Cache: s.cache, Filter: filterKey, TTL: ttl}, s.load)
	} else {
		s.store = cacheAside{s.cache, filter, s.load}
	}
	return s, err
}

func (s *service) connect(options *redis.Options) *redis.Client {
	client := redis.NewClient(options)
	client.AddHook(tripCounter{&s.roundTrips})
	if s.Traffic.flood() {
		mergeLookups(context.Background(), client)
	}
	return client
}

// load is every strategy's one way to the database.
func (s *service) load(ctx context.Context, ids []int64) (map[int64]product, error) {
	s.queries.Add(1)
	query, args := "SELECT id, name, cents FROM products WHERE id = ANY($1)", []any{ids}
	if len(ids) == 1 {
		query, args = "SELECT id, name, cents FROM products WHERE id = $1", []any{ids[0]}
	}
	if s.QueryTime > 0 {
		query, args = query+" AND (SELECT pg_sleep($2)) IS NOT NULL", append(args, s.QueryTime.Seconds())
		defer s.record(time.Now())
	}
	products := map[int64]product{}
	queued := &pgx.QueuedQuery{SQL: query, Arguments: args}
	queued.Query(func(rows pgx.Rows) error {
		var p product
		_, err := pgx.ForEachRow(rows, []any{&p.ID, &p.Name, &p.Cents}, func() error {
			products[p.ID] = p
			return nil
		})
		return err
	})
	return products, s.send(ctx, queued)
}

func (s *service) record(began time.Time) {
	ran := span{began.UnixNano(), time.Now().UnixNano()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spans = append(s.spans, ran)
}

func (s *service) create(ctx context.Context, id int64) error {
	insert := func(ctx context.Context) error {
		_, err := s.db.Exec(ctx, "INSERT INTO products VALUES ($1, 'new product', 100)", id)
		return err
	}
	if s.Traffic == otherWriters || s.Strategy == following {
		return insert(ctx)
	}
	return s.Create(ctx, insert, id)
}

// expect makes one request, and fails unless the answer is right.
func (s *service) expect(ctx context.Context, ids ...int64) error {
	products, err := s.GetMany(ctx, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if p, found := products[id]; found != (id != deletedID && id <= s.Rows) || found && p.ID != id {
			return fmt.Errorf("wrong answer for product %d", id)
		}
	}
	return nil
}

// tripCounter counts the commands and pipelines sent to one server.
type tripCounter struct{ trips *atomic.Int64 }

func (tripCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c tripCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.trips.Add(1)
		return next(ctx, cmd)
	}
}

func (c tripCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		c.trips.Add(1)
		return next(ctx, cmds)
	}
}
