package stress

import (
	"os"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/weir/weir/internal/testing/grouptest"
)

func TestMain(m *testing.M) {
	logging.Disable() // killed servers refuse many connections
	if err := os.Setenv("WEIR_GROUP_SECRET", grouptest.Secret); err != nil {
		panic(err)
	}
	m.Run()
}

var inFull = os.Getenv("WEIR_STRESS") == "1"

// scale picks the quick amount or the full one.
func scale[T any](quick, full T) T {
	if inFull {
		return full
	}
	return quick
}

// dial returns a client that never retries, as a repeated write would hide a lost one.
func dial(t testing.TB, addr string) *redis.Client {
	client := redis.NewClient(&redis.Options{
		Addr: addr, Protocol: 2, MaxRetries: -1, DialerRetries: 1, ReadTimeout: -1, DisableIdentity: true,
		ReadBufferSize: 4 << 10, WriteBufferSize: 4 << 10,
	})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func command(words ...any) []any { return words }
