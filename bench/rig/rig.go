//go:build linux

// Package rig is common to every benchmark. It builds and starts the
// servers being compared on one core, and keeps this process on another.
package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/testing/launch"
)

// Contender is a kind of server.
type Contender string

// The servers that are compared.
const (
	Weir       Contender = "weir"
	RedisBloom Contender = "RedisBloom"
	Baseline   Contender = "baseline"
	Redis      Contender = "Redis" // without the module, as a source of keys
)

const baselinePackage = "github.com/weir/weir/bench/baseline"

// Config says where the programs are and where data goes.
type Config struct {
	Weir        string // built from source if empty
	RedisServer string
	RedisBloom  string // the module
	TempDir     string
}

// Rig owns the running servers.
type Rig struct {
	config   Config
	dir      string
	baseline string
	cores    [2]int
	servers  []*Server
}

// New builds the Go servers, and then pins this process to its core.
func New(config Config) (*Rig, error) {
	dir, err := os.MkdirTemp(config.TempDir, "weir-bench-")
	if err != nil {
		return nil, err
	}
	r := &Rig{config: config, dir: dir, baseline: filepath.Join(dir, "baseline")}
	if err = r.build(); err == nil {
		r.cores, err = claimCores()
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Rig) build() error {
	if r.config.Weir == "" {
		r.config.Weir = filepath.Join(r.dir, "weir")
		if err := launch.Build(launch.WeirPackage, r.config.Weir); err != nil {
			return err
		}
	}
	return launch.Build(baselinePackage, r.baseline)
}

// Start runs an empty server with default settings.
func (r *Rig) Start(contender Contender) (*Server, error) {
	return r.StartWith(contender, Placement{})
}

// Core is one of the two that a benchmark uses.
type Core int

// The cores.
const (
	ServerCore Core = iota
	ClientCore
)

// Placement says where and how a server runs. The zero value is Start's.
type Placement struct {
	Transport Transport
	Core      Core
	Args      []string
	Program   string // another weir
}

// StartWith is Start for any placement.
func (r *Rig) StartWith(contender Contender, p Placement) (*Server, error) {
	server := &Server{Contender: contender}
	args, err := server.listenOn(p.Transport, r.dir)
	if err != nil {
		return nil, err
	}
	options := launch.Options{
		Args: append(args, p.Args...), Wrapper: []string{"taskset", "--cpu-list", strconv.Itoa(r.cores[p.Core])}, TempDir: r.dir, TLS: server.TLS,
	}
	start := launch.Weir
	switch contender {
	case Weir:
		options.Program = cmp.Or(p.Program, r.config.Weir)
	case Baseline:
		options.Program = r.baseline
	case Redis:
		start, options.Program = launch.Redis, r.config.RedisServer
	case RedisBloom:
		if r.config.RedisBloom == "" {
			return nil, errors.New("--redisbloom must give the path of the RedisBloom module")
		}
		module, err := filepath.Abs(r.config.RedisBloom)
		if err != nil {
			return nil, err
		}
		start, options.Program = launch.Redis, r.config.RedisServer
		options.Args = append(options.Args, "--loadmodule", module)
	}
	if server.Server, err = start(options); err != nil {
		return nil, err
	}
	r.servers = append(r.servers, server)
	return server, nil
}

// Servers returns those that are running.
func (r *Rig) Servers() []*Server { return slices.Clone(r.servers) }

// Stop kills a server and removes its data.
func (r *Rig) Stop(server *Server) error {
	r.servers = slices.DeleteFunc(r.servers, func(s *Server) bool { return s == server })
	return server.Close()
}

// Settle waits until no server is working in the background, where it would take the core from the one being timed.
func (r *Rig) Settle(ctx context.Context) error {
	const patience = 2 * time.Minute
	for start := time.Now(); time.Since(start) < patience; {
		if busy, err := r.busy(ctx); !busy || err != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return fmt.Errorf("a server is still busy after %s without requests", patience)
}

func (r *Rig) busy(ctx context.Context) (bool, error) {
	const window = 50 * time.Millisecond
	before, errBefore := r.cpuTime()
	time.Sleep(window)
	after, errAfter := r.cpuTime()
	if err := cmp.Or(errBefore, errAfter); err != nil || after-before > window/20 {
		return true, err
	}
	for _, server := range r.servers {
		if saving, err := server.saving(ctx); saving || err != nil {
			return true, err
		}
	}
	return false, nil
}

func (r *Rig) cpuTime() (total time.Duration, err error) {
	for _, server := range r.servers {
		used, err := CPUTime(server.PID())
		if err != nil {
			return 0, fmt.Errorf("%s has stopped: %w:\n%s", server.Contender, err, server.Log())
		}
		total += used
	}
	return total, nil
}

// Close stops every server and removes all files.
func (r *Rig) Close() error {
	for _, server := range r.servers {
		server.Kill()
	}
	return os.RemoveAll(r.dir)
}
