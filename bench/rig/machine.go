//go:build linux

package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// claimCores pins this process to the first core that it may use, and gives servers the last.
// On most machines those two are not threads of one physical core.
func claimCores() (claimed [2]int, err error) {
	var allowed, client unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return claimed, err
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	if len(cores) < 2 {
		return claimed, errors.New("the benchmarks need two cores")
	}
	client.Set(cores[0])
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		err = errors.Join(err, unix.SchedSetaffinity(id, &client))
	}
	return [2]int{ServerCore: cores[len(cores)-1], ClientCore: cores[0]}, err
}

// CPUTime returns the user and system time that a process's threads have used.
func CPUTime(pid int) (time.Duration, error) {
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|2), &used) // the clock that clock_getcpuclockid(3) names
	return time.Duration(used.Nano()), err
}

// Describe names the hardware and the versions under test.
func (r *Rig) Describe(ctx context.Context) (string, error) {
	peer, err := r.Start(RedisBloom)
	if err != nil {
		return "", err
	}
	info, err := peer.Do(ctx, "INFO", "server", "modules").Text()
	if err := errors.Join(err, r.Stop(peer)); err != nil {
		return "", err
	}
	module, err := strconv.Atoi(field(info, `name=bf,ver=(\d+)`))
	if err != nil {
		return "", fmt.Errorf("%s is not RedisBloom", r.config.RedisBloom)
	}
	return fmt.Sprintf("%s Redis %s, RedisBloom %d.%d.%d.",
		r.DescribeMachine(), field(info, `redis_version:(\S+)`), module/10000, module/100%100, module%100), nil
}

// DescribeMachine names the hardware and the weir under test.
func (r *Rig) DescribeMachine() string {
	weir := r.config.Weir
	if strings.HasPrefix(weir, r.dir) {
		revision, _ := exec.Command("git", "describe", "--always", "--dirty").Output() // none outside a clone
		weir = strings.TrimSpace(fmt.Sprintf("%s (%s)", strings.TrimSpace(string(revision)), runtime.Version()))
	}
	return fmt.Sprintf("%s (%s), %d cores, Linux %s. weir %s.",
		procField("/proc/cpuinfo", `model name\s*: (.*)`), runtime.GOARCH, runtime.NumCPU(),
		procField("/proc/sys/kernel/osrelease", `([\d.]+)`), weir)
}

func procField(path, pattern string) string {
	text, _ := os.ReadFile(path)
	return field(string(text), pattern)
}

func field(text, pattern string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return "unknown"
}
