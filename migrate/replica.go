package migrate

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/tidwall/redcon"

	"github.com/weir/weir/protocol/resp"
)

// silenceLimit is Redis's default repl-timeout. A primary pings its replicas far more often.
const silenceLimit = time.Minute

var errHistoryLost = errors.New("it cannot resume its stream of changes, as happens after a restart, or when repl-backlog-size is too small")

// A position is a place in a primary's replication stream, whose offsets count bytes.
type position struct {
	stream string
	offset int64
}

// anywhere asks a primary to start a stream from its present state.
var anywhere = position{"?", -2}

// A replica is a connection on which a primary sends its writes. go-redis cannot make one.
type replica struct {
	position // of the last command that next returned
	conn     net.Conn
	in       *bufio.Reader
	commands resp.Reader
	received int64 // the offset of the last byte given to commands
	close    context.CancelFunc
}

// attach connects as a replica that has read up to a position. The connection lasts until ctx ends or close is called.
func attach(ctx context.Context, server *redis.Options, from position) (*replica, error) {
	conn, err := server.Dialer(ctx, server.Network, server.Addr)
	if err != nil {
		return nil, err
	}
	r := newReplica(conn, from)
	ctx, r.close = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err := r.handshake(server); err != nil {
		r.close()
		return nil, err
	}
	go r.keepAlive(ctx)
	return r, nil
}

func newReplica(conn net.Conn, from position) *replica {
	r := &replica{position: from, conn: conn, in: bufio.NewReader(impatient{conn})}
	r.commands.Limits = resp.Limits{Args: math.MaxInt32, ArgSize: math.MaxInt32, Size: math.MaxInt32}
	return r
}

func (r *replica) handshake(server *redis.Options) error {
	if server.Password != "" {
		auth := []string{"AUTH", server.Password}
		if server.Username != "" {
			auth = []string{"AUTH", server.Username, server.Password}
		}
		reply, err := r.ask(auth...)
		if err != nil {
			return err
		}
		if reply != "+OK" {
			return errors.New("it refused the password") // its reply may quote that
		}
	}
	// From Redis 7 on, the second option keeps the data out of the snapshot that precedes the
	// stream. Filters are copied one by one instead, so any refusal here is harmless.
	for _, option := range [][]string{{"REPLCONF", "capa", "eof"}, {"REPLCONF", "rdb-filter-only", ""}} {
		if _, err := r.ask(option...); err != nil {
			return err
		}
	}
	reply, err := r.ask("PSYNC", r.stream, strconv.FormatInt(r.offset+1, 10))
	switch {
	case err != nil:
		return err
	case r.position == anywhere:
		err = r.start(reply)
	case !strings.HasPrefix(reply, "+CONTINUE"):
		err = errHistoryLost
	}
	r.received = r.offset
	return err
}

func (r *replica) start(reply string) error {
	if _, err := fmt.Sscanf(reply, "+FULLRESYNC %s %d", &r.stream, &r.offset); err != nil {
		return fmt.Errorf("a live move needs PSYNC and REPLCONF, and it answered %.200q", strings.TrimPrefix(reply, "-"))
	}
	return r.skipSnapshot()
}

// skipSnapshot reads past an RDB file, which comes after its length or between two copies of a random mark.
func (r *replica) skipSnapshot() error {
	line, err := r.line()
	if err != nil {
		return err
	}
	if mark, found := strings.CutPrefix(line, "$EOF:"); found {
		return skipPast(r.in, []byte(mark))
	}
	var size int64
	if _, err := fmt.Sscanf(line, "$%d", &size); err != nil {
		return fmt.Errorf("it sent %.200q in place of a snapshot", line)
	}
	_, err = io.CopyN(io.Discard, r.in, size)
	return err
}

func skipPast(in *bufio.Reader, mark []byte) error {
	for {
		window, err := in.Peek(max(len(mark), in.Buffered()))
		if err != nil {
			return err
		}
		if i := bytes.Index(window, mark); i >= 0 {
			_, err = in.Discard(i + len(mark))
			return err
		}
		_, _ = in.Discard(len(window) - len(mark) + 1) // these are buffered, so it cannot fail
	}
}

func (r *replica) ask(words ...string) (string, error) {
	if err := r.send(words...); err != nil {
		return "", err
	}
	return r.line()
}

func (r *replica) send(words ...string) error {
	_, err := r.conn.Write(redcon.AppendAny(nil, words))
	return err
}

// line skips the empty lines that a primary sends while it prepares a snapshot.
func (r *replica) line() (string, error) {
	for {
		line, err := r.in.ReadSlice('\n')
		if text := strings.TrimSpace(string(line)); text != "" || err != nil {
			return text, err
		}
	}
}

// keepAlive sends the acknowledgements without which a primary neither starts nor continues its
// stream. They always say 0, so that WAIT and FAILOVER never take this for a copy of the data.
func (r *replica) keepAlive(ctx context.Context) {
	for r.send("REPLCONF", "ACK", "0") == nil {
		if err := sleep(ctx, probeInterval); err != nil {
			return
		}
	}
}

// next returns the next command, which is valid until the following call.
func (r *replica) next() ([][]byte, error) {
	for {
		command, err := r.commands.Next()
		if err != nil {
			return nil, err
		}
		unread := r.commands.Unread()
		if command != nil {
			r.offset = r.received - int64(unread)
			return command, nil
		}
		if err := r.commands.Fill(r.in); err != nil {
			return nil, err
		}
		r.received += int64(r.commands.Unread() - unread)
	}
}

// impatient fails a read after silenceLimit.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silenceLimit)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// isDisconnection reports whether err is a failure of the network, after which a server may answer again.
func isDisconnection(err error) bool {
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
