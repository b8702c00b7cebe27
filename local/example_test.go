package local_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/local"
	"github.com/weir/weir/server"
)

func Example() {
	ctx := context.Background()
	socket, stop := startWeir(ctx)
	defer stop()

	orders, err := local.Open(ctx, "unix://"+socket, "orders")
	check(err)
	defer orders.Close()

	// Any client may add, and the very next lookup sees it.
	client := redis.NewClient(&redis.Options{Network: "unix", Addr: socket})
	defer client.Close()
	check(client.BFAdd(ctx, "orders", "1042").Err())

	found, err := orders.Contains(ctx, []byte("1042"))
	fmt.Println(found, err)

	answers := make([]bool, 2)
	err = orders.ContainsAll(ctx, [][]byte{[]byte("1042"), []byte("1043")}, answers)
	fmt.Println(answers, err)
	// Output:
	// true <nil>
	// [true false] <nil>
}

// startWeir stands in for "weir serve --unixsocket PATH".
func startWeir(ctx context.Context) (socket string, stop func()) {
	dir, err := os.MkdirTemp("", "weir")
	check(err)
	socket = filepath.Join(dir, "weir.sock")
	node, err := server.Start(ctx, server.Config{
		Dir: filepath.Join(dir, "data"), UnixSocket: socket, MaxMemory: 1 << 30, MaxClients: 100,
		Logger: slog.New(slog.DiscardHandler), Salt: func() uint64 { return 1 },
	})
	check(err)
	check(node.Load())
	return socket, func() {
		check(node.Close())
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
