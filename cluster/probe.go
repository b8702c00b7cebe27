package cluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"
)

// A prober asks one node for its health, with a command that needs no password. One goroutine at a time uses it.
type prober struct {
	address string
	secure  *tls.Config // or nil
	conn    net.Conn    // or nil
	// onlyDialsUntil is set when the node refuses this one's certificate. Each refusal goes in its log.
	onlyDialsUntil time.Time
}

const (
	retryCertificateAfter = 10 * time.Minute
	maxReportSize         = 128
)

// newProber is given the configuration that this node serves, whose certificate it shows to a node that wants one.
func newProber(address string, served *tls.Config) *prober {
	p := &prober{address: address}
	if served != nil {
		// A probe sends no secret, and its answer only orders addresses that the configuration gives.
		p.secure = &tls.Config{InsecureSkipVerify: true, Certificates: served.Certificates, MinVersion: tls.VersionTLS12}
		p.secure.ServerName, _, _ = net.SplitHostPort(address)
	}
	return p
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
	if p.secure != nil {
		p.conn = tls.Client(conn, p.secure)
	}
	seen, err := p.ask(ctx)
	if err != nil {
		p.hangUp()
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		p.onlyDialsUntil, seen.health = time.Now().Add(retryCertificateAfter), Current
	}
	return seen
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
