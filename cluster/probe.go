package cluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"
)

// A prober asks one node for its health, with a command that needs no password. One goroutine at a time uses it.
type prober struct {
	address string
	served  *tls.Config // what this node serves, or nil
	logger  *slog.Logger
	conn    net.Conn // or nil
	// onlyDialsUntil is set when either node refuses the other's certificate. Each refusal goes in both logs.
	onlyDialsUntil time.Time
}

const (
	retryCertificateAfter = 10 * time.Minute
	maxReportSize         = 128
)

// clientTLS shows this node's present certificate. It trusts that certificate's chain, and
// the authorities that the node trusts for clients, or if it names none, the system's.
func (p *prober) clientTLS() (_ *tls.Config, err error) {
	served := p.served
	if served.GetConfigForClient != nil {
		served, err = served.GetConfigForClient(new(tls.ClientHelloInfo))
	}
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: served.Certificates, MinVersion: tls.VersionTLS12}
	config.ServerName, _, _ = net.SplitHostPort(p.address)
	if served.ClientCAs != nil {
		config.RootCAs = served.ClientCAs.Clone()
	} else if system, err := x509.SystemCertPool(); err == nil {
		config.RootCAs = system
	}
	for _, chain := range served.Certificates {
		certificates, err := x509.ParseCertificates(slices.Concat(chain.Certificate...))
		if err != nil {
			return nil, err
		}
		for _, certificate := range certificates {
			config.RootCAs.AddCert(certificate)
		}
	}
	return config, nil
}

func (p *prober) probe(ctx context.Context) sighting {
	if p.conn != nil { // If this fails the node may only have restarted, or closed the connection.
		if seen, err := p.ask(ctx); err == nil {
			return seen
		}
		p.hangUp()
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return sighting{}
	}
	p.conn = conn
	if time.Now().Before(p.onlyDialsUntil) {
		p.hangUp()
		return sighting{health: Current}
	}
	seen, err := p.greet(ctx)
	if err != nil {
		p.hangUp()
	}
	if isCertificateRefusal(err) {
		p.logger.Warn("a certificate was refused, so this node can tell only whether the other's port is open; see --tls-ca-cert-file", "node", p.address, "error", err)
		p.onlyDialsUntil, seen.health = time.Now().Add(retryCertificateAfter), Current
	}
	return seen
}

// greet is ask on a new connection.
func (p *prober) greet(ctx context.Context) (sighting, error) {
	if p.served != nil {
		secure, err := p.clientTLS()
		if err != nil {
			return sighting{}, err
		}
		p.conn = tls.Client(p.conn, secure)
	}
	return p.ask(ctx)
}

func isCertificateRefusal(err error) bool {
	_, byThisNode := errors.AsType[*tls.CertificateVerificationError](err)
	alert, isAlert := errors.AsType[*net.OpError](err)
	return byThisNode || isAlert && alert.Op == "remote error"
}

func (p *prober) ask(ctx context.Context) (sighting, error) {
	deadline, _ := ctx.Deadline()
	if err := p.conn.SetDeadline(deadline); err != nil {
		return sighting{}, err
	}
	if _, err := io.WriteString(p.conn, "WEIR.SHARD HEALTH\r\n"); err != nil {
		return sighting{}, err
	}
	line, err := bufio.NewReaderSize(p.conn, maxReportSize).ReadSlice('\n')
	if err != nil {
		return sighting{}, err
	}
	return parseReport(string(line)), nil
}

// parseReport counts any other reply as down, such as that of a server without --cluster.
func parseReport(line string) sighting {
	word, instance, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(line, "+")), " ")
	if health := slices.Index(healthNames, word); health >= 0 {
		return sighting{health: Health(health), instance: instance}
	}
	return sighting{}
}

func (p *prober) hangUp() {
	if p.conn != nil {
		_ = p.conn.Close()
		p.conn = nil
	}
}
