package main

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

const processes = 2

// job is what the service processes are asked to do. Each gets one as JSON,
// says when it is ready, waits for the word to start, and answers with a tally.
type job struct {
	addresses
	Rows      int64
	Process   int64
	Strategy  strategy
	Traffic   traffic
	Count     int64 // of requests or rows, in both processes together
	QueryTime time.Duration
	OnCluster bool
}

// tally is what the processes counted.
type tally struct {
	Queries    int64
	RoundTrips int64
	Hidden     int64 // answers of "not found" for a row whose create had returned
	Spans      []span
}

// run does a job in two new processes, which start it together.
func (s *environment) run(ctx context.Context, j job) (sum tally, err error) {
	j.addresses, j.Rows = s.addresses, s.rows()
	var ready sync.WaitGroup
	ready.Add(processes)
	group, ctx := errgroup.WithContext(ctx)
	var tallies [processes]tally
	for j.Process = range processes {
		own := j
		group.Go(func() error { return runProcess(ctx, own, &ready, &tallies[own.Process]) })
	}
	err = group.Wait()
	for _, t := range tallies {
		sum = tally{sum.Queries + t.Queries, sum.RoundTrips + t.RoundTrips, sum.Hidden + t.Hidden, append(sum.Spans, t.Spans...)}
	}
	return sum, err
}

func runProcess(ctx context.Context, j job, ready *sync.WaitGroup, result *tally) error {
	arrive := sync.OnceFunc(ready.Done)
	defer arrive()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, "service")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	// A broken pipe means that the process failed, which Wait reports.
	orders, answers := json.NewEncoder(in), json.NewDecoder(out)
	_ = orders.Encode(j)
	_ = answers.Decode(new(string))
	arrive()
	ready.Wait()
	_ = orders.Encode("start")
	_ = answers.Decode(result)
	return cmd.Wait()
}

// serve is the other end of runProcess.
func serve(ctx context.Context, in io.Reader, out io.Writer) error {
	// The processes share the machine with each other and the servers.
	runtime.GOMAXPROCS(max(1, runtime.NumCPU()/processes))
	debug.SetGCPercent(800)

	orders, answers := json.NewDecoder(in), json.NewEncoder(out)
	var j job
	if err := orders.Decode(&j); err != nil {
		return err
	}
	s, err := newService(ctx, j)
	if err != nil {
		return err
	}
	if err := answers.Encode("ready"); err != nil {
		return err
	}
	if err := orders.Decode(new(string)); err != nil {
		return err
	}
	if err := s.generate(ctx); err != nil {
		return err
	}
	return answers.Encode(tally{s.queries.Load(), s.roundTrips.Load(), s.hidden.Load(), s.spans})
}
