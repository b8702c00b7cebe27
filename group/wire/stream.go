package wire

import (
	"bufio"
	"context"
	"crypto/tls"
	"io"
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

	upgrade    = "weir-raft"
	pulseEvery = 500 * time.Millisecond
	silence    = 2 * time.Second
	bufferSize = 32 << 10
)

// Receiver takes the messages that arrived together. The slice is valid meanwhile.
type Receiver func(Route, []*raftpb.Message)

func (s *Server) receiveStream(w http.ResponseWriter, r *http.Request, route Route) error {
	w.Header().Set("Connection", "Upgrade")
	w.Header().Set("Upgrade", upgrade)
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
		if messages = append(messages, m); input.Buffered() == 0 || len(m.GetEntries()) > 0 {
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

type stream struct {
	output *bufio.Writer
	open   context.Context
	close  context.CancelFunc
}

func (c Client) openStream(ctx context.Context, address string, route Route) (*stream, error) {
	request, err := newRequest(address, messagesPath, route, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", upgrade)
	conn, err := c.connect(ctx, address)
	if err != nil {
		return nil, err
	}
	s := &stream{output: bufio.NewWriterSize(conn, bufferSize)}
	s.open, s.close = context.WithCancel(ctx)
	context.AfterFunc(s.open, func() { _ = conn.NetConn().Close() })
	_ = conn.SetReadDeadline(time.Now().Add(silence))
	response, err := exchange(conn, request)
	if err != nil {
		s.close()
		return nil, err
	}
	go s.watch(conn)
	return s, response.Body.Close()
}

func (s *stream) watch(conn *tls.Conn) {
	defer s.close()
	var pulses [64]byte
	for conn.SetReadDeadline(time.Now().Add(silence)) == nil {
		if _, err := conn.Read(pulses[:]); err != nil {
			return
		}
	}
}

func (s *stream) send(messages []*raftpb.Message) error {
	for _, m := range messages {
		if _, err := protodelim.MarshalTo(s.output, m); err != nil {
			return err
		}
	}
	return s.output.Flush()
}
