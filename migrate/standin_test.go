package migrate

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
)

// module is the path of RedisBloom. Without it, the tests of live moves use a standIn.
func module() string { return os.Getenv("WEIR_TEST_REDISBLOOM") }

// startRedisBloom returns the address for clients, and the Redis behind it.
func startRedisBloom(t *testing.T, args ...string) (string, *launch.Server) {
	args = append(args, "--repl-diskless-sync-delay", "0")
	if module() != "" {
		server := testserver.Redis(t, append(args, "--loadmodule", module())...)
		return server.Addr, server
	}
	server := testserver.Redis(t, append(args, "--enable-debug-command", "yes")...)
	s := &standIn{redis: dial(t, server.Addr, 0), weir: redis.NewClient(&redis.Options{Addr: nodetest.Start(t).Addr(), Protocol: 2})}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = errors.Join(listener.Close(), s.weir.Close()) })
	go func() { _ = redcon.Serve(listener, s.serve, nil, nil) }()
	return listener.Addr().String(), server
}

// A standIn acts as Redis with RedisBloom. Its filters are imported ones in a weir, and its replicas are
// served by a real Redis. As RedisBloom does, it replicates each write as it came, even if nothing changed.
type standIn struct {
	mu          sync.Mutex
	redis, weir *redis.Client
}

type queue struct{ commands [][]any }

func (s *standIn) serve(conn redcon.Conn, command redcon.Command) {
	args := []any{strings.ToUpper(string(command.Args[0]))}
	for _, arg := range command.Args[1:] {
		args = append(args, string(arg))
	}
	queued, _ := conn.Context().(*queue)
	switch {
	case args[0] == "REPLCONF":
		go s.connectToRedis(conn.Detach().NetConn(), slices.Clone(command.Raw))
	case args[0] == "HELLO":
		conn.WriteError("NOPROTO only RESP2")
	case args[0] == "MULTI":
		conn.SetContext(new(queue))
		conn.WriteString("OK")
	case args[0] == "EXEC":
		conn.SetContext(nil)
		writeReply(conn, s.execute(queued.commands...))
	case queued != nil:
		queued.commands = append(queued.commands, args)
		conn.WriteString("QUEUED")
	default:
		writeReply(conn, s.execute(args)[0])
	}
}

func writeReply(conn redcon.Conn, reply any) {
	switch reply := reply.(type) {
	case []any:
		conn.WriteArray(len(reply))
		for _, each := range reply {
			writeReply(conn, each)
		}
	case int64:
		conn.WriteInt64(reply)
	default:
		conn.WriteAny(reply)
	}
}

func (s *standIn) connectToRedis(replica net.Conn, first []byte) {
	defer replica.Close()
	primary, err := net.Dial("tcp", s.redis.Options().Addr)
	if err != nil {
		return
	}
	go func() {
		defer primary.Close()
		_, _ = io.Copy(primary, io.MultiReader(strings.NewReader(string(first)), replica))
	}()
	_, _ = io.Copy(replica, primary)
}

func (s *standIn) execute(commands ...[]any) (replies []any) {
	ctx := context.Background()
	s.mu.Lock()
	defer s.mu.Unlock()
	var writes [][]any
	for _, args := range commands {
		reply, err := s.answer(ctx, args)
		if err != nil {
			reply = err
		} else if name := args[0].(string); inserts[name] != "" || slices.Contains(otherWrites, name) {
			writes = append(writes, args)
		}
		replies = append(replies, reply)
	}
	if len(writes) > 1 {
		writes = slices.Concat([][]any{{"MULTI"}}, writes, [][]any{{"EXEC"}})
	}
	for _, args := range writes {
		s.redis.Do(ctx, append([]any{"DEBUG", "REPLICATE"}, args...)...)
	}
	return replies
}

var otherWrites = strings.Fields("BF.RESERVE CF.RESERVE CF.DEL CF.COMPACT DEL UNLINK RENAME EXPIRE PEXPIRE PERSIST FLUSHALL")

func (s *standIn) answer(ctx context.Context, args []any) (any, error) {
	name := args[0].(string)
	kind, verb, _ := strings.Cut(name, ".")
	switch {
	case name == "INFO":
		return s.redis.Do(ctx, args...).Result()
	case verb == "SCANDUMP":
		iterator, _ := strconv.ParseInt(args[2].(string), 10, 64)
		return s.scanDump(ctx, Filter{Key: args[1].(string), family: family(kind)}, iterator)
	case verb == "RESERVE":
		capacity, _ := strconv.ParseUint(args[map[string]int{"BF": 3, "CF": 2}[kind]].(string), 10, 64)
		return "OK", s.reserve(ctx, family(kind), args[1], capacity, !slices.Contains(args, "NONSCALING"))
	case inserts[name] != "" && s.weir.Exists(ctx, args[1].(string)).Val() == 0:
		if err := s.reserve(ctx, family(kind), args[1], 128, true); err != nil {
			return nil, err
		}
	}
	return s.weir.Do(ctx, args...).Result()
}

// scanDump takes an iterator at any time, as RedisBloom does and weir does not.
func (s *standIn) scanDump(ctx context.Context, f Filter, iterator int64) (reply any, _ error) {
	reply = []any{int64(0), ""}
	if f.family == cuckooFamily {
		if info, err := s.weir.CFInfo(ctx, f.Key).Result(); err != nil || info.NumItemsInserted == 0 {
			return reply, err
		}
	}
	previous := int64(0)
	for c, err := range dump(ctx, s.weir, f) {
		if err != nil {
			return nil, err
		}
		if previous == iterator {
			reply = []any{c.iterator, c.data}
		}
		previous = c.iterator
	}
	return reply, nil
}

// reserve loads an empty filter. A cuckoo filter's capacity must be a power of two.
func (s *standIn) reserve(ctx context.Context, kind family, key any, capacity uint64, scaling bool) error {
	size, fields := capacity, []any{[]uint64{0, capacity / 2, 0, 1}, []uint16{2, 20, 1}}
	if kind == bloomFamily {
		size = (capacity*11/64 + 1) * 8
		flags := map[bool]uint32{true: 5, false: 13}[scaling]
		fields = []any{uint64(0), []uint32{1, flags, 2}, []uint64{size, 8 * size, 0}, []float64{0.005, 11.03}, uint32(8), capacity, uint8(0)}
	}
	var header []byte
	for _, field := range fields {
		header, _ = binary.Append(header, binary.LittleEndian, field)
	}
	return errors.Join(
		s.weir.Do(ctx, kind.command("LOADCHUNK"), key, 1, header).Err(),
		s.weir.Do(ctx, kind.command("LOADCHUNK"), key, 1+size, make([]byte, size)).Err(),
	)
}
