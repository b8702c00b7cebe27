package export

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/dump"
	"github.com/weir/weir/internal/filterfile"
)

// chunkSize keeps each write short, as the server's other writes wait for it.
const chunkSize = 2 << 20

// ErrExists means that Load changed nothing, as the key is taken.
var ErrExists = errors.New("the key exists")

// Load puts a file's filter at key, with no expiry. It fills a temporary key,
// and renames that once the file's checksum has been found right.
func Load(ctx context.Context, client *redis.Client, key string, file io.Reader, replace bool) (Summary, error) {
	if !replace { // The rename decides, but this saves the upload.
		if taken, err := client.Exists(ctx, key).Result(); err != nil {
			return Summary{}, err
		} else if taken > 0 {
			return Summary{}, ErrExists
		}
	}
	u := upload{client: client, temporary: temporaryKey(key)}
	defer discard(ctx, client, u.temporary)
	err := filterfile.ReadAny(file, magics, func(d filterfile.Description, data io.Reader) error { return u.send(ctx, d, data) })
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return u.Summary, errors.New("the file is cut short")
	}
	if err != nil {
		return u.Summary, err
	}
	if extra, _ := io.CopyN(io.Discard, file, 1); extra > 0 {
		return u.Summary, errors.New("the file goes on after its filter")
	}
	return u.Summary, u.install(ctx, key, replace)
}

// An upload sends a file to a temporary key, as the frames of a dump.
type upload struct {
	Summary
	client    *redis.Client
	temporary string
}

func (u *upload) send(ctx context.Context, d filterfile.Description, data io.Reader) error {
	u.Kind = filter.Kind(slices.Index(magics, d.Magic))
	// No other dump goes to the temporary key, so any id will do.
	header := dump.Frame{Kind: u.Kind, ID: 1, Payload: d.State, Folding: filter.FoldingInFile(d.Folding)}
	sizes, err := header.LoadHeader(filter.Key{}).LayerSizes()
	if err != nil {
		return err
	}
	if err := u.sendFrame(ctx, header); err != nil {
		return err
	}
	buffer := make([]byte, chunkSize)
	for _, left := range sizes { // A chunk may not span two layers.
		for left > 0 {
			chunk := buffer[:min(left, chunkSize)]
			if _, err := io.ReadFull(data, chunk); err != nil {
				return err
			}
			if err := u.sendFrame(ctx, dump.Frame{Kind: u.Kind, ID: header.ID, Position: u.Size + 1, Payload: chunk}); err != nil {
				return err
			}
			left, u.Size = left-len(chunk), u.Size+uint64(len(chunk))
		}
	}
	return nil
}

func (u *upload) sendFrame(ctx context.Context, frame dump.Frame) error {
	load := []any{loadCommands[u.Kind], u.temporary, dump.FirstNativeIterator, frame.Encode()}
	if _, err := transact(ctx, u.client, load, expire(u.temporary, temporaryLife)); err != nil {
		return errors.New("the server: " + err.Error()) // not wrapped: a closed connection's EOF is not the file's
	}
	return nil
}

func (u *upload) install(ctx context.Context, key string, replace bool) error {
	// A lookup fails if chunks are missing, as after a restart of a server that defers its fsyncs.
	if err := u.client.BFExists(ctx, u.temporary, "").Err(); err != nil {
		return fmt.Errorf("the server: %w", err)
	}
	rename := "RENAMENX"
	if replace {
		rename = "RENAME"
	}
	// A key that is not renamed must not be left without its expiry.
	replies, err := transact(ctx, u.client,
		[]any{"PERSIST", u.temporary}, []any{rename, u.temporary, key}, expire(u.temporary, temporaryLife))
	if err != nil {
		return fmt.Errorf("the server: %w", err)
	}
	if renamed := replies[1].Val() != int64(0); !renamed {
		return ErrExists
	}
	return nil
}
