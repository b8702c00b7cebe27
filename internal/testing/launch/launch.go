// Package launch runs real servers on free loopback ports, for tests and benchmarks.
//
// Each server gets a temporary directory and is ready for queries when its
// constructor returns. On Linux it dies with the process that started it.
package launch

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 2 * time.Minute
	pollInterval = 2 * time.Millisecond
)

// Options adjust how a server runs. The zero value is fine for all but Weir, which needs Program.
type Options struct {
	Program string   // the executable; by default, the one that Find returns
	Args    []string // added to the server's command line
	Wrapper []string // a command that execs the server, such as taskset
	TempDir string   // where the server's directory is made; by default, os.TempDir

	// TLS is how to connect to Redis or weir if Args give it a certificate. Its port then speaks only TLS.
	TLS *tls.Config
}

// Server is a server process and its directory. Its methods are for one goroutine at a time.
type Server struct {
	Addr string // host:port, which a restart keeps
	URL  string // what the server's usual Go client connects to
	Dir  string // the data directory

	// The executable and the caller's arguments may be changed before a restart.
	Program string
	Args    []string

	options    Options
	root       string              // holds the log and, by default, Dir
	owner      *syscall.Credential // nil for the current user
	killSignal syscall.Signal
	baseArgs   func() []string
	ready      func(log string) bool // given what this run has logged
	process    *process
}

// newServer finds the program and makes the directory, then lets prepare fill in the rest.
func newServer(name string, options Options, prepare func(*Server) error) (*Server, error) {
	var err error
	if options.Program == "" {
		if options.Program, err = Find(name); err != nil {
			return nil, err
		}
	}
	root, err := os.MkdirTemp(options.TempDir, "launch-"+name+"-")
	if err != nil {
		return nil, err
	}
	s := &Server{
		Dir:        filepath.Join(root, "data"),
		Program:    options.Program,
		Args:       options.Args,
		options:    options,
		root:       root,
		killSignal: syscall.SIGKILL,
	}
	if err = prepare(s); err == nil {
		err = s.Restart()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("launch %s: %w", name, err), s.Close())
	}
	return s, nil
}

// Restart kills the server if it is running, starts it on the same directory
// and address, and waits until it is ready. An error includes the server's log.
func (s *Server) Restart() error {
	s.Kill()
	log, err := os.OpenFile(s.logPath(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	earlier := len(s.Log())

	cmd := s.command(slices.Concat(s.options.Wrapper, []string{s.Program}, s.baseArgs(), s.Args)...)
	cmd.Stdout, cmd.Stderr = log, log
	if s.process, err = start(cmd); err != nil {
		return err
	}
	return s.awaitReady(earlier)
}

func (s *Server) awaitReady(logOffset int) error {
	log := func() string { return s.Log()[logOffset:] }
	timeout := time.After(startTimeout)
	for !s.ready(log()) {
		select {
		case <-s.process.exited:
			return fmt.Errorf("ended before it was ready (%s):\n%s", s.process.cmd.ProcessState, log())
		case <-timeout:
			s.Kill()
			return fmt.Errorf("not ready after %s:\n%s", startTimeout, log())
		case <-time.After(pollInterval):
		}
	}
	return nil
}

// PID returns the id of the server's process.
func (s *Server) PID() int { return s.process.cmd.Process.Pid }

// Port returns the port of Addr.
func (s *Server) Port() string {
	_, port, _ := net.SplitHostPort(s.Addr)
	return port
}

// Signal sends the server a signal.
func (s *Server) Signal(signal os.Signal) error { return s.process.cmd.Process.Signal(signal) }

// Wait waits for the server to end. It returns nil for exit status 0, and otherwise an *exec.ExitError.
func (s *Server) Wait() error {
	<-s.process.exited
	return s.process.err
}

// Kill ends the server as a crash would, and waits until it is gone.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.Signal(s.killSignal) // fails only if it has ended already
		<-s.process.exited
	}
}

// Log returns all that the server has printed, in every run.
func (s *Server) Log() string {
	log, _ := os.ReadFile(s.logPath())
	return string(log)
}

// Close kills the server and removes its temporary directory.
func (s *Server) Close() error {
	s.Kill()
	return os.RemoveAll(s.root)
}

// Scratch returns a path beside the data directory, for a file that Close removes.
func (s *Server) Scratch(name string) string { return filepath.Join(s.root, name) }

func (s *Server) logPath() string { return s.Scratch("log") }

func (s *Server) command(words ...string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	if s.owner != nil {
		cmd.Dir = s.root // the owner may have no access to ours
	}
	dieWithParent(cmd.SysProcAttr, s.killSignal)
	return cmd
}

// setUp runs a program that prepares the data directory. It is given by its name or its path.
func (s *Server) setUp(name string, args ...string) error {
	program, err := Find(name)
	if err != nil {
		return err
	}
	if output, err := s.command(append([]string{program}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w:\n%s", name, err, output)
	}
	return nil
}

// choosePort gives an address to a server that cannot pick its own.
func (s *Server) choosePort() error {
	port, err := FreePort()
	s.Addr = net.JoinHostPort(loopback, port)
	return err
}

// FreePort returns a loopback TCP port that was free a moment ago.
func FreePort() (string, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}
