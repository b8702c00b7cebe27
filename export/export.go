// Package export moves one filter between a server and a file, in the format of packages bloom and cuckoo.
//
// A file has a filter's state record and then its bytes, and so has a dump in weir's own
// format. Each is turned into the other a chunk at a time, so a filter may have any size.
package export

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/filterfile"
	"github.com/weir/weir/internal/hashslot"
)

// Summary describes the filter that was moved.
type Summary struct {
	Kind filter.Kind
	// Size is the bytes of its layers.
	Size uint64
}

// By kind.
var (
	magics       = []filterfile.Magic{filter.Bloom: filterfile.Bloom, filter.Cuckoo: filterfile.Cuckoo}
	loadCommands = []string{filter.Bloom: "BF.LOADCHUNK", filter.Cuckoo: "CF.LOADCHUNK"}
)

const (
	// temporaryLife is how soon a temporary key goes, if the process that made it was killed.
	temporaryLife = 10 * time.Minute
	// patience is for each request, so that a scheduled run against a hung server fails.
	patience     = 5 * time.Minute
	cleanupLimit = 10 * time.Second
)

// temporaryKey returns a new name in the same slot of a cluster as key.
func temporaryKey(key string) string { return "weir-temporary:" + hashslot.Tag(key) + rand.Text() }

// discard deletes a temporary key, even after ctx has ended. Failing that, the key expires.
func discard(ctx context.Context, client *redis.Client, temporary string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupLimit)
	defer cancel()
	client.Del(ctx, temporary)
}

// transact sends commands as one transaction.
func transact(ctx context.Context, client *redis.Client, commands ...[]any) (replies []*redis.Cmd, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	pipe := client.TxPipeline()
	for _, command := range commands {
		replies = append(replies, pipe.Do(ctx, command...))
	}
	_, err := pipe.Exec(ctx)
	return replies, cmp.Or(replies[0].Err(), err) // a command's own refusal says more than the EXECABORT that follows from it
}

func expire(key string, life time.Duration) []any { return []any{"PEXPIRE", key, life.Milliseconds()} }
