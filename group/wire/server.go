package wire

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// Handler answers a request. Its reply is sent as JSON.
type Handler func(ctx context.Context, route Route, body io.Reader) (reply any, _ error)

// Server answers other members.
type Server struct {
	Credentials
	Logger *slog.Logger
	// Check comes before every request, and may refuse it.
	Check    func(Route) error
	Handlers map[string]Handler
	// Receive takes what the other members' Links send.
	Receive Receiver

	mu     sync.RWMutex // held by each request
	closed bool
}

// Serve answers until ctx ends, and then waits for the requests under way.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	web := &http.Server{
		Handler:     s,
		BaseContext: func(net.Listener) context.Context { return ctx },
		// Health checks connect and hang up, and whoever has the wrong secret is told so.
		ErrorLog:          slog.NewLogLogger(s.Logger.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: stallTimeout, IdleTimeout: stallTimeout,
	}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	if err := web.Serve(tls.NewListener(listener, s.tls)); !errors.Is(err, http.ErrServerClosed) {
		s.Logger.Error("stopped listening to the group", "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	answered := make(chan error)
	go func() { answered <- s.answer(w, r) }() // net/http would swallow a panic, and leave Raft half changed
	err := <-answered
	switch {
	case errors.As(err, new(Refusal)):
		http.Error(w, err.Error(), http.StatusGone)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}

func (s *Server) answer(w http.ResponseWriter, r *http.Request) error {
	if s.closed {
		return http.ErrServerClosed
	}
	var route Route
	if err := json.Unmarshal([]byte(r.Header.Get(routeHeader)), &route); err != nil {
		return err
	}
	if err := s.Check(route); err != nil {
		return err
	}
	if r.URL.Path == messagesPath {
		return s.receiveStream(w, r, route)
	}
	handle := s.Handlers[r.URL.Path]
	if handle == nil {
		return errors.New("this weir does not know that request")
	}
	controller := http.NewResponseController(w)
	extendDeadline := func() { _ = controller.SetReadDeadline(time.Now().Add(stallTimeout)) } // a closed connection fails the read too
	reply, err := handle(r.Context(), route, progressReader{r.Body, extendDeadline})
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(reply)
}
