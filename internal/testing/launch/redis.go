package launch

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Redis starts redis-server, with no persistence unless the arguments ask for it.
func Redis(options Options) (*Server, error) {
	return newServer("redis-server", options, func(s *Server) error {
		// A cluster's default bus port, 10000 higher, may be taken or out of range.
		busPort, err := FreePort()
		if err != nil {
			return err
		}
		s.baseArgs = func() []string {
			args := []string{"--bind", loopback, "--cluster-port", busPort, "--dir", s.Dir, "--save", ""}
			if options.TLS != nil {
				return append(args, "--port", "0", "--tls-port", s.Port())
			}
			return append(args, "--port", s.Port())
		}
		s.ready = func(log string) bool {
			return strings.Contains(log, "Ready to accept connections") && s.readyForRESP()
		}
		if err := s.choosePort(); err != nil {
			return err
		}
		return os.Mkdir(s.Dir, 0o700)
	})
}

var listening = regexp.MustCompile(`msg=listening address=(127\.0\.0\.1:\d+)\s`)

// Weir starts "PROGRAM serve". A directory given with --dir replaces the temporary one, and outlives Close.
func Weir(options Options) (*Server, error) {
	return newServer("weir", options, func(s *Server) error {
		s.Addr = net.JoinHostPort(loopback, "0")
		s.baseArgs = func() []string {
			args := []string{"serve", "--port", s.Port()}
			if dir := s.flag("--dir"); dir != "" {
				s.Dir = dir
				return args
			}
			return append(args, "--dir", s.Dir)
		}
		s.ready = func(log string) bool {
			match := listening.FindStringSubmatch(log)
			if match == nil {
				return false
			}
			s.Addr = match[1]
			return s.readyForRESP()
		}
		return nil
	})
}

var listeningToGroup = regexp.MustCompile(`(?s).*msg="listening to the group" address=(\S+)`)

// GroupAddr is where the latest run of a weir that is a member listens to its group.
func (s *Server) GroupAddr() string { return listeningToGroup.FindStringSubmatch(s.Log())[1] }

// InitGroup founds a group on a weir that waits for one. The first release founds its own, and is left alone.
func (s *Server) InitGroup() error {
	ctx, client := context.Background(), s.client()
	defer client.Close()
	info, err := client.Info(ctx, "replication").Result()
	if err != nil || !strings.Contains(info, "group_role:waiting") {
		return err
	}
	return client.WithTimeout(startTimeout).Do(ctx, "WEIR.GROUP", "INIT").Err()
}

func (s *Server) client() *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: s.Addr, Password: s.flag("--requirepass"), TLSConfig: s.options.TLS,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1,
	})
}

// readyForRESP sets URL, and reports whether the server has loaded its data.
func (s *Server) readyForRESP() bool {
	address, password := url.URL{Scheme: "redis", Host: s.Addr}, s.flag("--requirepass")
	if s.options.TLS != nil {
		address.Scheme = "rediss"
	}
	if password != "" {
		address.User = url.UserPassword("default", password)
	}
	s.URL = address.String()

	client := s.client()
	defer client.Close()
	err := client.DBSize(context.Background()).Err()
	// Any other refusal, such as that of a member with no leader, comes from a server that has loaded.
	_, refused := errors.AsType[redis.Error](err)
	return err == nil || (refused && !redis.IsLoadingError(err))
}

// flag returns the value that the caller's arguments give a flag, or "".
func (s *Server) flag(name string) string {
	for i, arg := range s.Args {
		if value, ok := strings.CutPrefix(arg, name+"="); ok {
			return value
		}
		if arg == name && i+1 < len(s.Args) {
			return s.Args[i+1]
		}
	}
	return ""
}
