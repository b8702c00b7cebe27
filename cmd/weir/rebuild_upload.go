package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/protocol/resp"
)

// itemUpload sends batches on a connection of its own, without waiting for
// their replies. go-redis spends more on an argument than the server on an item.
type itemUpload struct {
	conn   net.Conn
	prefix []string // the words before a batch's offset
	out    resp.Writer
	ended  chan struct{}
	err    error // set before ended closes
}

func dialUpload(ctx context.Context, options *redis.Options, prefix ...string) (*itemUpload, error) {
	conn, err := options.Dialer(ctx, options.Network, options.Addr)
	if err != nil {
		return nil, err
	}
	u := &itemUpload{conn: conn, prefix: prefix, ended: make(chan struct{})}
	if options.Password != "" {
		u.out.Strings("AUTH", cmp.Or(options.Username, "default"), options.Password)
	}
	u.out.Strings("SELECT", strconv.Itoa(options.DB))
	go func() {
		u.err = u.readReplies()
		u.close() // a write may be blocked
		close(u.ended)
	}()
	return u, nil
}

// readReplies reads up to the first error, or the reply to the PING that finish sends. Each takes one line.
func (u *itemUpload) readReplies() error {
	replies := bufio.NewScanner(u.conn)
	for replies.Scan() {
		if message, failed := strings.CutPrefix(replies.Text(), "-"); failed {
			return errors.New(message)
		}
		if replies.Text() == "+PONG" {
			return nil
		}
	}
	return fmt.Errorf("lost the connection to weir: %w", cmp.Or(replies.Err(), errors.New("the server closed it")))
}

func (u *itemUpload) send(ctx context.Context, offset uint64, items [][]byte) error {
	defer context.AfterFunc(ctx, u.close)()
	u.out.Array(len(u.prefix) + 1 + len(items))
	for _, word := range u.prefix {
		u.out.String(word)
	}
	u.out.String(strconv.FormatUint(offset, 10))
	for _, item := range items {
		u.out.Bulk(item)
	}
	return u.flush()
}

func (u *itemUpload) flush() error {
	_, err := u.conn.Write(u.out.Bytes)
	u.out.Bytes = u.out.Bytes[:0]
	if err != nil {
		<-u.ended // the server's last reply may say why it hung up
		return cmp.Or(u.err, err)
	}
	return nil
}

// finish waits until the server has taken every batch.
func (u *itemUpload) finish() error {
	u.out.Strings("PING")
	if err := u.flush(); err != nil {
		return err
	}
	<-u.ended
	return u.err
}

func (u *itemUpload) close() { _ = u.conn.Close() }
