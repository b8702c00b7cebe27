package sql

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir/weir/source/stream"
)

// PostgresConfig says how to connect to a postgres:// URL, as the application of that name.
func PostgresConfig(url, application string) (*pgconn.Config, error) {
	config, err := pgconn.ParseConfig(url)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok { // a certificate or service file
		return nil, pathErr
	}
	if err != nil {
		return nil, stream.ErrBadURL
	}
	options := libpqOptions(config.RuntimeParams)
	address, err := options.hostAddress(config)
	if err != nil {
		return nil, err
	}
	if network, _ := pgconn.NetworkAddress(config.Host, config.Port); network == "unix" && address != "" {
		// The address replaces the default socket. pgx chooses TLS by the host, so it must start over.
		separator := "?"
		if strings.Contains(url, "?") {
			separator = "&"
		}
		return PostgresConfig(strings.TrimRight(url, "&")+separator+"host="+address, application)
	}
	if err := errors.Join(options.keepAlive(config), options.limitTLSVersions(config), options.refuseOthers()); err != nil {
		return nil, err
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = application
	config.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

// libpqOptions are the options of a URL that pgx does not know. It would send them
// to the server as settings, and the server would refuse those that are meant for libpq.
// The exception is tcp_user_timeout, which the server has too, and applies to its own end.
type libpqOptions map[string]string

// take removes an option, and returns its value or else that of its environment variable, if it has one.
func (o libpqOptions) take(name, variable string) string {
	value := cmp.Or(o[name], os.Getenv(variable))
	delete(o, name)
	return value
}

// hostAddress applies hostaddr. The host's name then serves only for its certificate and the password file.
func (o libpqOptions) hostAddress(config *pgconn.Config) (string, error) {
	address := o.take("hostaddr", "PGHOSTADDR")
	if address == "" {
		return "", nil
	}
	_, err := netip.ParseAddr(address)
	if err != nil || slices.ContainsFunc(config.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.Host != config.Host }) {
		return "", errors.New("the PostgreSQL option hostaddr must be one IP address, for one host")
	}
	config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{address}, nil }
	return address, nil
}

func (o libpqOptions) keepAlive(config *pgconn.Config) error {
	var problems []error
	number := func(name, otherwise string) int {
		n, err := strconv.ParseUint(cmp.Or(o.take(name, ""), otherwise), 10, 31)
		if err != nil {
			problems = append(problems, fmt.Errorf("the PostgreSQL option %s must be a whole number", name))
		}
		return int(n)
	}
	// The negative period leaves the choice to KeepAliveConfig.
	dialer := net.Dialer{KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   number("keepalives", "1") != 0,
		Idle:     time.Duration(number("keepalives_idle", "0")) * time.Second,
		Interval: time.Duration(number("keepalives_interval", "0")) * time.Second,
		Count:    number("keepalives_count", "0"),
	}}
	config.DialFunc = dialer.DialContext
	return errors.Join(problems...)
}

func (o libpqOptions) limitTLSVersions(config *pgconn.Config) error {
	versions := map[string]uint16{
		"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	}
	var problems []error
	version := func(name, variable string) uint16 {
		v, ok := versions[strings.ToLower(o.take(name, variable))]
		if !ok {
			problems = append(problems, fmt.Errorf("the PostgreSQL option %s must be a version such as TLSv1.3", name))
		}
		return v
	}
	oldest := version("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION")
	newest := version("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION")
	for _, attempt := range append([]*pgconn.FallbackConfig{{TLSConfig: config.TLSConfig}}, config.Fallbacks...) {
		if attempt.TLSConfig != nil {
			attempt.TLSConfig.MinVersion, attempt.TLSConfig.MaxVersion = oldest, newest
		}
	}
	return errors.Join(problems...)
}

// refuseOthers refuses an option that weir cannot honour, unless its value asks for nothing that matters.
// An error never shows the value, which may be a secret.
func (o libpqOptions) refuseOthers() error {
	for _, harmless := range []string{"fallback_application_name", "gsslib", "gssdelegation", "sslcompression"} {
		delete(o, harmless)
	}
	var problems []error
	for _, option := range []struct {
		name, variable string
		harmless       []string
	}{
		{"gssencmode", "PGGSSENCMODE", []string{"disable", "prefer"}},
		{"load_balance_hosts", "PGLOADBALANCEHOSTS", []string{"disable", "random"}}, // any order of hosts will do
		{"requiressl", "PGREQUIRESSL", []string{"0"}},
		{"requirepeer", "PGREQUIREPEER", nil},
		{"sslcrl", "PGSSLCRL", nil},
		{"sslcrldir", "PGSSLCRLDIR", nil},
		{name: "replication", harmless: []string{"0", "false", "off", "no"}},
		{name: "sslkeylogfile"}, {name: "scram_client_key"}, {name: "scram_server_key"},
		{name: "oauth_issuer"}, {name: "oauth_client_id"}, {name: "oauth_client_secret"}, {name: "oauth_scope"},
	} {
		value := o.take(option.name, option.variable)
		if value != "" && !slices.Contains(option.harmless, value) {
			problems = append(problems, fmt.Errorf("weir cannot honour the PostgreSQL option %s, so remove it from the URL and the environment", option.name))
		}
	}
	return errors.Join(problems...)
}
