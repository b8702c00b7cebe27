package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testing/launch"
)

const (
	filterKey = "products"
	errorRate = 0.001
	maxLoads  = 64 // weir's default
	// deletedID was deleted after the filters were built, so they let it through.
	deletedID = 0
)

// environment owns the servers that the loads run against.
type environment struct {
	shrink     int64
	strategies []strategy
	addresses  addresses
	cache      *redis.Client
	cluster    []*redis.Client
	db         *pgx.Conn
	closers    []func() error
}

// addresses tell a service process where the servers are.
type addresses struct {
	Postgres string
	Cache    string
	Cluster  []string
	Filters  map[strategy]string
}

func (s *environment) rows() int64 { return 1_000_000 / s.shrink }

func (s *environment) setUp(ctx context.Context, weirProgram, module string) (err error) {
	if weirProgram == "" {
		if weirProgram, err = s.buildWeir(); err != nil {
			return err
		}
	}
	s.strategies, s.addresses.Filters = []strategy{plain}, map[strategy]string{}
	if module != "" {
		if module, err = filepath.Abs(module); err != nil {
			return err
		}
		if err := s.startFilter(ctx, redisBloom, launch.Redis, launch.Options{Args: []string{"--loadmodule", module}}); err != nil {
			return err
		}
	}
	if err := s.startFilter(ctx, weir, launch.Weir, launch.Options{Program: weirProgram}); err != nil {
		return err
	}
	if s.cache, err = s.start(launch.Redis, launch.Options{}); err != nil {
		return err
	}
	s.addresses.Cache = s.cache.Options().Addr
	if err := s.startCluster(ctx); err != nil {
		return err
	}
	if err := s.startDatabase(ctx); err != nil {
		return err
	}
	return s.startFollowing(ctx, weirProgram)
}

// startFollowing deletes a row once the filter holds it.
func (s *environment) startFollowing(ctx context.Context, weirProgram string) error {
	dir, err := s.tempDir()
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "weir.toml")
	config := fmt.Appendf(nil, "[[filter]]\nkey = %q\nfrom = %q\nfollow = 'products.id'\nerror = %v\n", filterKey, s.addresses.Postgres, errorRate)
	if err := os.WriteFile(path, config, 0o600); err != nil {
		return err
	}
	client, err := s.start(launch.Weir, launch.Options{Program: weirProgram, Args: []string{"--config", path}})
	if err != nil {
		return err
	}
	s.strategies, s.addresses.Filters[following] = append(s.strategies, following), client.Options().Addr
	err = await(ctx, "weir did not load the table", func() bool { return slices.Contains(client.BFMExists(ctx, filterKey, -1, -2).Val(), false) })
	if err == nil {
		_, err = s.db.Exec(ctx, "DELETE FROM products WHERE id = $1", deletedID)
	}
	return err
}

func await(ctx context.Context, complaint string, done func() bool) error {
	for began := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if ctx.Err() != nil || time.Since(began) > time.Minute {
			return errors.New(complaint)
		}
	}
	return nil
}

func (s *environment) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "weir-bench-")
	if err == nil {
		s.closers = append(s.closers, func() error { return os.RemoveAll(dir) })
	}
	return dir, err
}

func (s *environment) buildWeir() (string, error) {
	dir, err := s.tempDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "weir")
	return path, launch.Build(launch.WeirPackage, path)
}

type launcher func(launch.Options) (*launch.Server, error)

func (s *environment) start(launch launcher, options launch.Options) (*redis.Client, error) {
	server, err := launch(options)
	if err != nil {
		return nil, err
	}
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	s.closers = append(s.closers, server.Close, client.Close)
	return client, nil
}

func (s *environment) startFilter(ctx context.Context, strategy strategy, launch launcher, options launch.Options) error {
	client, err := s.start(launch, options)
	if err != nil {
		return err
	}
	s.strategies = append(s.strategies, strategy)
	s.addresses.Filters[strategy] = client.Options().Addr
	pipe := client.Pipeline()
	pipe.BFReserve(ctx, filterKey, errorRate, s.rows()+1)
	for first := int64(deletedID); first <= s.rows(); first += 1000 {
		pipe.BFMAdd(ctx, filterKey, anys(sequence(first, min(1000, s.rows()+1-first)))...)
	}
	if strategy == weir {
		pipe.Do(ctx, "GUARD.TRUST", filterKey)
	}
	_, err = pipe.Exec(ctx)
	return err
}

func (s *environment) startCluster(ctx context.Context) error {
	const nodes, slots = 3, 16384
	for i := range nodes {
		node, err := s.start(launch.Redis, launch.Options{Args: []string{"--cluster-enabled", "yes"}})
		if err != nil {
			return err
		}
		s.cluster, s.addresses.Cluster = append(s.cluster, node), append(s.addresses.Cluster, node.Options().Addr)
		host, port, _ := net.SplitHostPort(node.Options().Addr)
		bus, err := node.ConfigGet(ctx, "cluster-port").Result()
		if err := cmp.Or(err,
			node.Do(ctx, "CLUSTER", "ADDSLOTSRANGE", i*slots/nodes, (i+1)*slots/nodes-1).Err(),
			s.cluster[0].Do(ctx, "CLUSTER", "MEET", host, port, bus["cluster-port"]).Err(),
		); err != nil {
			return err
		}
	}
	return nil
}

func (s *environment) awaitCluster(ctx context.Context) error {
	return await(ctx, "the cluster did not form", func() bool {
		return !slices.ContainsFunc(s.cluster, func(node *redis.Client) bool {
			return !strings.Contains(node.ClusterInfo(ctx).Val(), "cluster_state:ok")
		})
	})
}

func (s *environment) startDatabase(ctx context.Context) error {
	server, err := launch.Postgres(launch.Options{Args: []string{"-c", "max_connections=300", "-c", "wal_level=logical"}})
	if err != nil {
		return err
	}
	s.closers = append(s.closers, server.Close)
	s.addresses.Postgres = server.URL
	if s.db, err = pgx.Connect(ctx, server.URL); err != nil {
		return err
	}
	_, err = s.db.Exec(ctx, fmt.Sprintf(`
		CREATE TABLE products AS SELECT id::bigint, 'product ' || id AS name, id %% 10000 AS cents FROM generate_series(%d, %d) id;
		ALTER TABLE products ADD PRIMARY KEY (id);
		CREATE PUBLICATION weir FOR TABLE products;
		ANALYZE products`, deletedID, s.rows()))
	return err
}

// reset empties the caches and removes the rows that a load created.
func (s *environment) reset(ctx context.Context) error {
	_, err := s.db.Exec(ctx, "DELETE FROM products WHERE id > $1", s.rows())
	for _, node := range s.cluster {
		err = cmp.Or(err, node.FlushAll(ctx).Err())
	}
	return cmp.Or(err, s.cache.FlushAll(ctx).Err())
}

func (s *environment) close() {
	for _, closer := range s.closers {
		if err := closer(); err != nil {
			fmt.Fprintln(os.Stderr, "guard:", err)
		}
	}
}

func sequence(first, n int64) []int64 {
	ids := make([]int64, n)
	for i := range ids {
		ids[i] = first + int64(i)
	}
	return ids
}

func anys(ids []int64) []any {
	items := make([]any, len(ids))
	for i, id := range ids {
		items[i] = id
	}
	return items
}
