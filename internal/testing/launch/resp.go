package launch

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"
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

// readyForRESP sets URL, and reports whether the server has loaded its data.
func (s *Server) readyForRESP() bool {
	address := url.URL{Scheme: "redis", Host: s.Addr}
	if s.options.TLS != nil {
		address.Scheme = "rediss"
	}
	requests := []string{"*1\r\n$6\r\nDBSIZE\r\n"}
	if password := s.flag("--requirepass"); password != "" {
		address.User = url.UserPassword("default", password)
		requests = slices.Insert(requests, 0, fmt.Sprintf("*2\r\n$4\r\nAUTH\r\n$%d\r\n%s\r\n", len(password), password))
	}
	s.URL = address.String()
	reply, err := s.lastReply(requests)
	return err == nil && !strings.HasPrefix(reply, "-LOADING")
}

// lastReply sends requests whose replies take one line each.
func (s *Server) lastReply(requests []string) (reply string, err error) {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return "", err
	}
	if s.options.TLS != nil {
		conn = tls.Client(conn, s.options.TLS)
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(5 * time.Second)); err != nil {
		return "", err
	}
	replies := bufio.NewReader(conn)
	for _, request := range requests {
		if _, err := conn.Write([]byte(request)); err != nil {
			return "", err
		}
		if reply, err = replies.ReadString('\n'); err != nil {
			return "", err
		}
	}
	return reply, nil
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
