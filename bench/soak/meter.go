//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

const sampleInterval = 100 * time.Millisecond

// usage is what a server takes, in bytes. Filters is INFO's used_memory.
type usage struct{ filters, resident, disk int64 }

func (u usage) residentBound() int64 { return u.filters + u.filters*15/100 + 150e6 }

func (u usage) diskBound() int64 { return 3*u.filters + 512e6 }

func peak(samples []usage) (most usage) {
	for _, u := range samples {
		most = usage{max(most.filters, u.filters), max(most.resident, u.resident), max(most.disk, u.disk)}
	}
	return most
}

// meter samples the server until ctx ends.
func (t *trial) meter(ctx context.Context) {
	for ticks := time.Tick(sampleInterval); ctx.Err() == nil; <-ticks {
		// A server that has died fails the scenario's own requests, and the last sample.
		_, _ = t.sample(ctx)
	}
}

var (
	usedMemory   = regexp.MustCompile(`used_memory:(\d+)`)
	residentNow  = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)
	residentPeak = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
)

func (t *trial) sample(ctx context.Context) (usage, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	info, errInfo := t.client.Info(ctx, "memory").Result()
	status, errStatus := os.ReadFile(fmt.Sprintf("/proc/%d/status", t.PID()))
	filters, errFilters := number(usedMemory, info)
	resident, errResident := number(residentNow, string(status))
	most, errMost := number(residentPeak, string(status))
	disk, errDisk := diskSize(t.Dir)
	if err := errors.Join(errInfo, errStatus, errFilters, errResident, errMost, errDisk); err != nil {
		return usage{}, err
	}
	now := usage{filters, resident << 10, disk}
	t.samples = append(t.samples, now)
	// The kernel's own mark catches peaks between samples, and during recovery.
	t.peak = peak([]usage{t.peak, now, {resident: most << 10}})
	return now, nil
}

func number(pattern *regexp.Regexp, text string) (int64, error) {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("found no %s", pattern)
	}
	return strconv.ParseInt(match[1], 10, 64)
}

// diskSize counts allocated blocks, and a file with several names once.
func diskSize(dir string) (size int64, err error) {
	seen := map[uint64]bool{}
	err = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // deleted since it was listed
		} else if err != nil {
			return err
		}
		if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
			seen[stat.Ino], size = true, size+stat.Blocks*512
		}
		return nil
	})
	return size, err
}
