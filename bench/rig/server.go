//go:build linux

package rig

import (
	"context"
	"crypto/tls"
	"fmt"
	"regexp"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/internal/testing/launch"
)

// Server is a running contender.
type Server struct {
	*launch.Server
	Contender Contender
	Socket    string      // the path of its Unix socket, if it has one
	TLS       *tls.Config // how to connect to Addr, if that speaks TLS
}

// Client returns a new client, which the caller must close.
func (s *Server) Client() *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: s.Addr, TLSConfig: s.TLS, Protocol: 2, DisableIdentity: true, ReadTimeout: -1, MaxRetries: -1,
	})
}

// Do runs one command on a connection of its own.
func (s *Server) Do(ctx context.Context, args ...any) *redis.Cmd {
	client := s.Client()
	defer client.Close()
	return client.Do(ctx, args...)
}

// MakeDurable has RedisBloom fsync each write before its reply, as weir does
// by default, now and after a restart. Its log is ready once the rig has settled.
func (s *Server) MakeDurable(ctx context.Context) error {
	if s.Contender != RedisBloom {
		return nil
	}
	s.Args = append(s.Args, "--appendonly", "yes", "--appendfsync", "always")
	return s.Do(ctx, "CONFIG", "SET", "appendonly", "yes", "appendfsync", "always").Err()
}

// DeferFsync has a server log each write, and fsync once a second.
func (s *Server) DeferFsync(ctx context.Context) error {
	if err := s.MakeDurable(ctx); err != nil {
		return err
	}
	return s.Do(ctx, "CONFIG", "SET", "appendfsync", "everysec").Err()
}

// ResidentBytes returns the memory that the server's process occupies.
func (s *Server) ResidentBytes() (uint64, error) { return s.memory("VmRSS") }

// PeakResidentBytes returns the most that it has occupied.
func (s *Server) PeakResidentBytes() (uint64, error) { return s.memory("VmHWM") }

func (s *Server) memory(name string) (uint64, error) {
	kibibytes, err := strconv.ParseUint(procField(fmt.Sprintf("/proc/%d/status", s.PID()), name+`:\s*(\d+) kB`), 10, 64)
	return kibibytes << 10, err
}

var savingInfo = regexp.MustCompile(`(aof_rewrite_(in_progress|scheduled)|rdb_bgsave_in_progress):1`)

// saving catches the work of a forked child, which the server's own CPU time leaves out.
func (s *Server) saving(ctx context.Context) (bool, error) {
	info, err := s.Do(ctx, "INFO", "persistence").Text()
	return savingInfo.MatchString(info), err
}
