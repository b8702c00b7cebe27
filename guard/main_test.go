package guard_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/guard"
	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/server"
)

type Product struct {
	Name  string
	Cents int
}

// What the examples take for granted.
var (
	weir, cache *redis.Client
	table       = map[int64]Product{1: {"kettle", 2500}, 2: {"teapot", 1800}}
)

func loadProducts(_ context.Context, ids []int64) (map[int64]Product, error) {
	found := map[int64]Product{}
	for _, id := range ids {
		if product, ok := table[id]; ok {
			found[id] = product
		}
	}
	return found, nil
}

func newProducts() *guard.Guard[int64, Product] {
	return must(guard.New(guard.Config{Weir: weir, Cache: cache, Filter: "products"}, loadProducts))
}

func TestMain(m *testing.M) {
	cacheServer, err := launch.Redis(launch.Options{})
	if errors.Is(err, exec.ErrNotFound) && os.Getenv("WEIR_TEST_NO_SKIP") != "1" {
		log.Print("skipped: these tests need redis-server, which is not installed")
		return
	}
	defer must(cacheServer, err).Close()
	weirServer := must(server.Start(context.Background(), server.Config{
		Dir: "data", FS: vfs.NewMem(), Bind: []string{"127.0.0.1"}, MaxMemory: 1 << 30, MaxClients: 100,
		Salt: rand.Uint64, Logger: slog.New(slog.DiscardHandler),
	}))
	defer weirServer.Close()
	must(0, weirServer.Load())
	weir, cache = redis.NewClient(&redis.Options{Addr: weirServer.Addr()}), redis.NewClient(&redis.Options{Addr: cacheServer.Addr})
	m.Run()
	requireNoLeaks()
}

// requireNoLeaks covers every test, each of which has closed its guards.
func requireNoLeaks() {
	buffer := make([]byte, 1<<20)
	for began := time.Now(); ; runtime.Gosched() {
		stacks := string(buffer[:runtime.Stack(buffer, true)])
		if !strings.Contains(stacks, "weir/guard.(") {
			return
		}
		if time.Since(began) > 10*time.Second {
			panic("leaked goroutines:\n" + stacks)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
