package server

import (
	"fmt"
	"net"

	"github.com/weir/weir/server/metrics"
)

func (n *Node) serveMetrics() (stop func(), err error) {
	if n.config.MetricsAddr == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", n.config.MetricsAddr)
	if err != nil {
		return nil, fmt.Errorf("--metrics-addr: %w", err)
	}
	n.config.MetricsAddr = listener.Addr().String()
	n.config.Logger.Info("serving metrics", "address", n.config.MetricsAddr)
	return metrics.Serve(newEvictingListener(listener, metricsConnections), n.Server), nil
}

// MetricsAddr is where the node serves metrics, if it does.
func (n *Node) MetricsAddr() string { return n.config.MetricsAddr }
