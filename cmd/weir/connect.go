package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/urfave/cli/v3"
)

// connectFlags say how a subcommand reaches weir.
func connectFlags() []cli.Flag {
	return append([]cli.Flag{
		textFlag("url", "redis://127.0.0.1:6390", "weir's `URL`: redis://[:PASSWORD@]HOST:PORT[/DB], rediss:// for TLS, or unix://PATH"),
	}, credentialFlags("url")...)
}

// credentialFlags go with a flag that holds a URL. Each server has its own, so that none is sent another's password.
func credentialFlags(flag string) []cli.Flag {
	prefix := credentialPrefix(flag)
	return []cli.Flag{
		textFlag(prefix+"password", "", "`PASSWORD` for --"+flag+", unless that has one"),
		textFlag(prefix+"cacert", "", "PEM `FILE` of the authorities to trust for --"+flag+" (default: the system's)"),
		textFlag(prefix+"client-cert", "", "PEM `FILE` of the certificate to show to --"+flag),
		textFlag(prefix+"client-key", "", "PEM `FILE` of that certificate's key"),
	}
}

func credentialPrefix(flag string) string { return strings.TrimPrefix(flag+"-", "url-") }

// connect reaches the server whose URL is in the given flag. Commands have no
// time limit but ctx's deadline, as some take minutes.
func connect(ctx context.Context, cmd *cli.Command, flag string) (*redis.Client, error) {
	options, err := connectOptions(cmd, flag)
	if err != nil {
		return nil, err
	}
	return dial(ctx, options)
}

func dial(ctx context.Context, options *redis.Options) (*redis.Client, error) {
	client := redis.NewClient(options)
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := client.Ping(ctx).Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use the server at %s: %w%s", options.Addr, err, tlsHint(err, options)), client.Close())
	}
	return client, nil
}

func tlsHint(err error, options *redis.Options) string {
	if options.TLSConfig == nil && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)) {
		return "; if it speaks TLS, use rediss://"
	}
	return ""
}

func connectOptions(cmd *cli.Command, flag string) (*redis.Options, error) {
	options, err := redis.ParseURL(cmd.String(flag))
	// The parser's errors quote the URL, where a stray / ? or # moves a password into other parts.
	if err != nil || hasMisplacedAt(cmd.String(flag)) {
		return nil, fmt.Errorf("--%s is not a URL such as redis://HOST:PORT[/DB], rediss://... or unix://PATH; "+
			"percent-encode any special characters in its password", flag)
	}
	prefix := credentialPrefix(flag)
	options.Password = cmp.Or(options.Password, cmd.String(prefix+"password"))
	options.ReadTimeout, options.ContextTimeoutEnabled = -1, true
	options.DialerRetries = 1 // commands are retried anyway
	ca, cert, key := cmd.String(prefix+"cacert"), cmd.String(prefix+"client-cert"), cmd.String(prefix+"client-key")
	switch {
	case options.TLSConfig != nil:
		err = loadClientTLS(options.TLSConfig, ca, cert, key)
	case options.Network == "tcp" && ca+cert+key != "":
		err = errors.New("certificates were given, but the URL does not start with rediss://")
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", flag, err)
	}
	return options, nil
}

// hasMisplacedAt reports an @ that does not end a TCP URL's user and password.
func hasMisplacedAt(text string) bool {
	u, err := url.Parse(text)
	return err != nil || u.Scheme != "unix" && strings.Contains(u.Opaque+u.RawQuery+u.Fragment, "@")
}

func loadClientTLS(config *tls.Config, caFile, certFile, keyFile string) (err error) {
	if certFile+keyFile != "" {
		if config.Certificates, err = loadCertificate(certFile, keyFile); err != nil {
			return err
		}
	}
	if caFile != "" {
		config.RootCAs, err = loadAuthorities(caFile)
	}
	return err
}
