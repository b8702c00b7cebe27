package stress

import (
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
)

var vocabulary = strings.Fields(`a a a b b 0 0 1 1 2 3 10 1000 -1 0.01 1e-9 1e-300 nan inf 32768 4294967296
	9223372036854775807 -9223372036854775808 * [ ITEMS NOCREATE NONSCALING EXPANSION CAPACITY ERROR BUCKETSIZE MAXITERATIONS
	BEGIN ADD COMMIT ABORT STATUS RUN FORCE FOUND MISSING FAILED MISSING-TTL LEASE MAX-LOADS NX XX GT LT DB REPLACE MATCH COUNT TYPE
	GET SET LEN LIST INFO DOCS GETKEYS HELP USAGE SAMPLES TRACKING CACHING ON OFF YES BCAST PREFIX SETNAME SETINFO AUTH ALL
	bf-error-rate bf-initial-size cf-initial-size cf-bucket-size cf-expansion-factor cf-max-expansions slowlog-max-len`)

// The commands that end the connection or wait, on purpose.
var unfuzzed = []string{"shutdown", "quit", "guard.wait"}

// decodeCommands turns bytes into commands: a name, a number of arguments, and each as a known word or as raw bytes.
func decodeCommands(data []byte, names []string) (commands [][]any) {
	next := func() (b int) {
		if len(data) > 0 {
			b, data = int(data[0]), data[1:]
		}
		return b
	}
	for len(data) > 0 && len(commands) < 100 {
		words := command(names[next()%len(names)])
		for range next() % 9 {
			if choice := next(); choice < 240 {
				words = append(words, vocabulary[choice%len(vocabulary)])
			} else {
				size := min(next(), len(data))
				words, data = append(words, string(data[:size])), data[size:]
			}
		}
		if !slices.ContainsFunc(words, func(word any) bool { return strings.EqualFold(word.(string), "kill") }) {
			commands = append(commands, words)
		}
	}
	return commands
}

// FuzzCommands checks that any commands get one reply each, close nothing, and leave data that opens again.
func FuzzCommands(f *testing.F) {
	for seed := range byte(100) {
		data := make([]byte, 400)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		config := nodetest.Config(t)
		config.MaxMemory = 8 << 20
		config.Logger = slog.New(slog.NewTextHandler(failOnWrite{t}, &slog.HandlerOptions{Level: slog.LevelError}))
		server := nodetest.StartWith(t, config)
		ctx, client := t.Context(), redis.NewClient(&redis.Options{Addr: server.Addr(), MaxRetries: -1, DisableIdentity: true})
		defer func() { _ = client.Close() }()
		names, err := client.CommandList(ctx, nil).Result()
		require.NoError(t, err)
		names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(unfuzzed, name) })

		pipe := client.Pipeline()
		pipe.BFAdd(ctx, "a", "a")
		pipe.CFAdd(ctx, "b", "a")
		for _, words := range decodeCommands(data, names) {
			pipe.Do(ctx, words...)
		}
		pipe.Do(ctx, "RESET")
		last := pipe.Echo(ctx, "the end")
		replies, _ := pipe.Exec(ctx)
		for _, reply := range replies {
			if _, answered := errors.AsType[redis.Error](reply.Err()); !answered {
				require.NoError(t, reply.Err(), reply.Args())
			}
		}
		require.Equal(t, "the end", last.Val())
		_ = client.Close()
		server.Stop()
		nodetest.StartWith(t, config)
	})
}

type failOnWrite struct{ t *testing.T }

func (w failOnWrite) Write(line []byte) (int, error) {
	w.t.Errorf("the server logged: %s", line)
	return len(line), nil
}
