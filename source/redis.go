package source

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/redisinfo"
	"github.com/weir/weir/source/stream"
)

// scanCount is the work asked of Redis in one call: about a millisecond's worth.
const scanCount = 1000

func redisOptions(url string) (*redis.Options, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		return nil, stream.ErrBadURL
	}
	// A retry could reach a restarted or promoted server, where the cursor would skip keys.
	options.MaxRetries = -1
	options.Protocol, options.DisableIdentity = 2, true
	return options, nil
}

func readRedis(ctx context.Context, spec Spec, out *stream.Stream) error {
	options, err := redisOptions(spec.From)
	if err != nil {
		return err
	}
	client := redis.NewClient(options)
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	conn := client.Conn()
	defer conn.Close()
	before, err := checkRedis(ctx, conn, spec)
	if err != nil {
		return err
	}
	if err := out.Settle(ctx, spec.Settle); err != nil {
		return err
	}
	out.Enter(PhaseReading)
	if err := scanRedis(ctx, conn, spec, out); err != nil {
		return err
	}
	// The connection survives a failover, and a proxy can keep it open through a restart.
	after, err := checkRedis(ctx, conn, spec)
	if err != nil {
		return err
	}
	if err := after.CheckUnchanged(before); err != nil {
		return fmt.Errorf("the server: %w", err)
	}
	if spec.Set == "" || out.IsEmpty() {
		return nil
	}
	// A deleted set just ends its scan.
	exists, err := conn.Exists(ctx, spec.Set).Result()
	if err == nil && exists == 0 {
		return errors.New("the set disappeared while it was being read")
	}
	return err
}

// checkRedis refuses a server that may lack keys. It returns the server's INFO,
// or nil if the login may not ask for that.
func checkRedis(ctx context.Context, conn *redis.Conn, spec Spec) (redisinfo.Info, error) {
	if err := checkRedisRole(ctx, conn, spec); err != nil {
		return nil, err
	}
	info, err := redisinfo.Read(ctx, conn)
	if _, refused := errors.AsType[redis.Error](err); err != nil && !refused {
		return nil, err
	}
	if err := info.CheckHasData(); err != nil {
		return nil, fmt.Errorf("the server: %w", err)
	}
	return info, nil
}

// checkRedisRole refuses a replica, or a node that holds only some of the keys.
// It asks with HELLO, which every login may send.
func checkRedisRole(ctx context.Context, conn *redis.Conn, spec Spec) error {
	reply, err := conn.Do(ctx, "HELLO", 2).Slice()
	if err != nil {
		return err
	}
	facts := map[string]string{}
	for i := 0; i+1 < len(reply); i += 2 {
		facts[fmt.Sprint(reply[i])] = fmt.Sprint(reply[i+1])
	}
	switch {
	case facts["mode"] == "cluster" && spec.Set == "":
		return errors.New("this is one node of a cluster, which holds only some of the keys: " +
			"list every master's with --exec, while no slots are moving")
	case facts["role"] != "master" && !spec.IsCurrent:
		return stream.ErrReplica("it is not a primary")
	}
	return nil
}

func scanRedis(ctx context.Context, conn *redis.Conn, spec Spec, out *stream.Stream) error {
	match := spec.Match
	if match == "" {
		match = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(spec.StripPrefix) + "*"
	}
	for cursor := uint64(0); ; {
		var page *redis.ScanCmd
		if spec.Set != "" {
			page = conn.SScan(ctx, spec.Set, cursor, match, scanCount)
		} else {
			page = conn.Scan(ctx, cursor, match, scanCount)
		}
		names, next, err := page.Result()
		if err != nil {
			return err
		}
		for _, name := range names {
			item, ok := strings.CutPrefix(name, spec.StripPrefix)
			if !ok {
				return fmt.Errorf("%s does not start with %q: make --match and --strip-prefix agree", stream.Quoted([]byte(name)), spec.StripPrefix)
			}
			out.Add([]byte(item))
		}
		cursor = next
		if cursor == 0 || out.Err != nil {
			return out.Err
		}
	}
}
