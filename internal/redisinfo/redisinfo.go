// Package redisinfo reads a Redis server's INFO, and judges from it whether a
// scan of that server can be believed.
//
// SCAN returns every key only if the server holds all of its data throughout,
// and a cursor means nothing to any process but the one that issued it. Redis
// reports neither fault: it accepts any cursor, and scans whatever it has.
package redisinfo

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Info holds the fields of INFO by name. A nil Info passes every check against another nil Info.
type Info map[string]string

// Read asks a server for its INFO.
func Read(ctx context.Context, server redis.Cmdable) (Info, error) {
	text, err := server.Info(ctx).Result()
	if err != nil {
		return nil, err
	}
	return Parse(text), nil
}

// Parse reads the text of an INFO reply.
func Parse(text string) Info {
	info := Info{}
	for line := range strings.Lines(text) {
		if name, value, isField := strings.Cut(strings.TrimSpace(line), ":"); isField {
			info[name] = value
		}
	}
	return info
}

// IsCluster reports whether the server is a node of a Redis Cluster.
func (i Info) IsCluster() bool { return i["cluster_enabled"] == "1" }

// Databases lists the databases that hold keys, in order.
func (i Info) Databases() (numbers []int) {
	for name := range i {
		if digits, found := strings.CutPrefix(name, "db"); found {
			if number, err := strconv.Atoi(digits); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	slices.Sort(numbers)
	return numbers
}

func (i Info) isReplica() bool { return i["role"] == "slave" }

// CheckHasData fails if the server says that its data is missing or out of date.
func (i Info) CheckHasData() error {
	switch {
	case i["redis_mode"] == "sentinel", i["server_mode"] == "sentinel": // Valkey uses the second name
		return errors.New("it is a Sentinel, which holds no data; name the primary instead")
	case i["loading"] == "1":
		return errors.New("it is still loading its data")
	case i.isReplica() && i["master_link_status"] != "up":
		return errors.New("it is a replica whose link to its primary is down, so its data may be stale; name the primary instead")
	}
	return nil
}

// CheckSameProcess fails if earlier came from another process. It needs only the "server" section.
func (i Info) CheckSameProcess(earlier Info) error {
	// weir reports no run_id.
	if i["run_id"] != earlier["run_id"] || i["process_id"] != earlier["process_id"] {
		return errors.New("it restarted meanwhile, or its address leads to more than one server, so keys may have been missed")
	}
	return nil
}

// CheckUnchanged fails if the server may have lost or replaced its data since earlier.
func (i Info) CheckUnchanged(earlier Info) error {
	if err := i.CheckSameProcess(earlier); err != nil {
		return err
	}
	// A primary's own replication id also changes harmlessly, when its first replica connects.
	if i["role"] != earlier["role"] || i.isReplica() && i["master_replid"] != earlier["master_replid"] {
		return errors.New("a failover changed its role or its primary meanwhile, so keys may have been missed")
	}
	return i.CheckHasData()
}
