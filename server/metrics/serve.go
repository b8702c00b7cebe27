// Package metrics serves a server's Prometheus metrics and health checks over HTTP.
package metrics

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir/weir/protocol"
)

// Serve answers /metrics, /healthz and /readyz in the background. Once stop
// returns, the listener is closed and nothing reads the server any more.
func Serve(listener net.Listener, server *protocol.Server) (stop func()) {
	collector := &collector{server: server}
	web := &http.Server{
		Handler:     routes(collector, server),
		ErrorLog:    slog.NewLogLogger(server.Logger.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			server.Logger.Error("no longer serving metrics", "error", err)
		}
	}()
	return func() {
		_ = web.Close()
		<-stopped
		collector.close()
	}
}

func routes(collector prometheus.Collector, server *protocol.Server) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		text, ready := readiness(server)
		if !ready {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprintln(w, text)
	})
	return mux
}

func readiness(server *protocol.Server) (text string, ready bool) {
	switch {
	case !server.Loaded():
		return "loading", false
	case server.Group == nil:
		return "ok", true
	}
	m := server.Group.Status()
	state := "behind"
	switch {
	case m.Ready:
		state = "ok"
	case m.Current:
		state = "joining"
	}
	return fmt.Sprintf("%s role=%s lag_entries=%d lag_ms=%d", state, m.Role, m.Lag, m.Staleness.Milliseconds()), m.Ready
}
