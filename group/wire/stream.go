package wire

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protodelim"
)

// A stream is an upgraded HTTP connection. Raft's messages go one way, each
// after its length. The other way goes a byte now and then, so that the sender
// dials again after a partition, and does not wait out TCP's retransmissions.
const (
	messagesPath   = "/v1/messages"
	maxMessageSize = 64 << 20

	pulseEvery     = 500 * time.Millisecond
	silenceTimeout = 2 * time.Second
	bufferSize     = 32 << 10
)

// Receiver takes the messages that arrived together. The slice is valid only during the call.
type Receiver func(Route, []*raftpb.Message)

func (s *Server) receiveStream(w http.ResponseWriter, r *http.Request, route Route) error {
	maps.Copy(w.Header(), upgradeHeader())
	w.WriteHeader(http.StatusSwitchingProtocols)
	conn, _, err := http.NewResponseController(w).Hijack() // the sender waits for this, so nothing is buffered
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.(*tls.Conn).NetConn().Close() })
	go pulse(ctx, conn)
	input := bufio.NewReaderSize(conn, bufferSize)
	for messages := []*raftpb.Message(nil); ; {
		m := new(raftpb.Message)
		if (protodelim.UnmarshalOptions{MaxSize: maxMessageSize}).UnmarshalFrom(input, m) != nil {
			return nil //nolint:nilerr // the sender will dial again
		}
		messages = append(messages, m)
		if input.Buffered() == 0 || len(m.GetEntries()) > 0 {
			s.Receive(route, messages)
			clear(messages)
			messages = messages[:0]
		}
	}
}

func pulse(ctx context.Context, conn io.Writer) {
	for ticks := time.Tick(pulseEvery); ; {
		select {
		case <-ticks:
			_, _ = conn.Write([]byte{0}) // a failure ends the reading too
		case <-ctx.Done():
			return
		}
	}
}

// stream is the sending end.
type stream struct {
	output *bufio.Writer
	open   context.Context // ends when the stream does
	close  context.CancelFunc
}

func (c Client) openStream(ctx context.Context, address string, route Route) (*stream, error) {
	ctx, cancel := context.WithCancel(ctx)
	watchdog := time.AfterFunc(dialTimeout+silenceTimeout, cancel)
	conn, err := c.upgrade(ctx, address, route)
	if err != nil {
		watchdog.Stop()
		cancel()
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		defer watchdog.Stop()
		defer cancel()
		_, _ = io.Copy(io.Discard, progressReader{conn, func() { watchdog.Reset(silenceTimeout) }})
	}()
	return &stream{output: bufio.NewWriterSize(conn, bufferSize), open: ctx, close: cancel}, nil
}

// upgrade returns the connection, which net/http hands over as the body of a 101 response.
func (c Client) upgrade(ctx context.Context, address string, route Route) (io.ReadWriteCloser, error) {
	response, err := c.post(ctx, address, messagesPath, route, upgradeHeader(), nil)
	if err != nil {
		return nil, err
	}
	conn, upgraded := response.Body.(io.ReadWriteCloser)
	if !upgraded {
		_ = response.Body.Close()
		return nil, fmt.Errorf("it answered %q to a request for a stream", response.Status)
	}
	return conn, nil
}

func upgradeHeader() http.Header {
	return http.Header{"Connection": {"Upgrade"}, "Upgrade": {"weir-raft"}}
}
