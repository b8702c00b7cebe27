package export

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
	"github.com/weir/weir/internal/filterfile"
)

// ErrChanged means that a write failed a cuckoo filter's Save. Start again with SaveCopy.
var ErrChanged = errors.New("the cuckoo filter was written to meanwhile")

// Save writes the file of the filter at key. It holds every item that was added before the call.
func Save(ctx context.Context, client *redis.Client, key string, to io.Writer) (Summary, error) {
	header, iterator, err := nextFrame(ctx, client, key, 0)
	if err != nil {
		return Summary{}, err
	}
	summary := Summary{Kind: header.Kind}
	file := filterfile.NewWriter(to, filterfile.Description{Magic: magics[header.Kind], State: header.Payload, Folding: header.Folding.InFile()})
	for iterator != 0 && file.Err() == nil {
		var frame dump.Frame
		frame, iterator, err = nextFrame(ctx, client, key, iterator)
		if err != nil {
			return summary, err
		}
		file.Append(frame.Payload)
		summary.Size += uint64(len(frame.Payload))
	}
	_, err = file.Finish()
	return summary, err
}

// SaveCopy is Save for a cuckoo filter that is being written to. The server needs room for a copy of it meanwhile.
func SaveCopy(ctx context.Context, client *redis.Client, key string, to io.Writer) (Summary, error) {
	size, err := client.MemoryUsage(ctx, key).Result()
	if err != nil {
		return Summary{}, explain(err)
	}
	// To renew the copy's life would be a write too, so it gets enough for a slow link at once.
	const slowBytesPerSecond = 1 << 20
	life := temporaryLife + time.Duration(size/slowBytesPerSecond)*time.Second
	temporary := temporaryKey(key)
	defer discard(ctx, client, temporary)
	if _, err := transact(ctx, client, []any{"COPY", key, temporary}, expire(temporary, life)); err != nil {
		return Summary{}, fmt.Errorf("%w, and the server would not copy it: %w", ErrChanged, err)
	}
	return Save(ctx, client, temporary, to)
}

// nextFrame returns an empty frame and iterator 0 after the last.
func nextFrame(ctx context.Context, client *redis.Client, key string, iterator int64) (frame dump.Frame, next int64, _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	reply, err := client.Do(ctx, "WEIR.SCANDUMP", key, iterator).Slice()
	if err != nil {
		return frame, 0, explain(err)
	}
	var data string
	var understood bool
	if len(reply) == 2 {
		next, understood = reply[0].(int64)
		data, _ = reply[1].(string)
	}
	switch {
	case understood && next == 0 && iterator != 0:
		return frame, 0, nil
	case !understood || next <= iterator:
		return frame, 0, errors.New("the server's reply is not a later iterator and a chunk")
	}
	frame, err = dump.DecodeFrame([]byte(data))
	return frame, next, err
}

// explain rewords the server's errors that are about a dump, of which the caller knows nothing.
func explain(err error) error {
	switch {
	case redis.HasErrorPrefix(err, dump.ErrChanged.Error()):
		return ErrChanged
	case errors.Is(err, redis.Nil), redis.HasErrorPrefix(err, filter.ErrNotFound.Error()):
		return errors.New("no such key")
	case redis.HasErrorPrefix(err, "unknown command"):
		return errors.New("the server is not a weir, or is too old to export; copy the filter to a current one with weir migrate")
	}
	return err
}
