package persist

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
)

const (
	patience = time.Minute
	poll     = 20 * time.Millisecond
	batch    = 2000
)

// smallDisk is the weir binary on a tmpfs of 64 MiB.
type smallDisk struct {
	*testing.T
	*launch.Server
	client *redis.Client
	mount  string
	added  map[string]int // batches that were acknowledged, by key
}

func startOnSmallDisk(t *testing.T) *smallDisk {
	t.Parallel()
	d := &smallDisk{T: t, mount: t.TempDir(), added: map[string]int{}}
	output, err := exec.Command(testserver.Program(t, "mount"), "-t", "tmpfs", "-o", "size=64m", "tmpfs", d.mount).CombinedOutput()
	if err != nil && os.Getenv("WEIR_TEST_NO_SKIP") != "1" {
		t.Skipf("skipped: this test needs to mount a tmpfs: %s", output)
	}
	require.NoError(t, err, "%s", output)
	t.Cleanup(func() { assert.NoError(t, exec.Command("umount", d.mount).Run()) })
	d.Server = testserver.Weir(t, "--dir", filepath.Join(d.mount, "data"))
	d.client = redis.NewClient(&redis.Options{Addr: d.Addr, ReadTimeout: patience})
	t.Cleanup(func() { assert.NoError(t, d.client.Close()) })
	return d
}

func batchOfItems(number int) (list []any) {
	for _, item := range items(number*batch, (number+1)*batch) {
		list = append(list, item)
	}
	return list
}

// add adds the next batch to a filter, which it creates with about 4 MB.
func (d *smallDisk) add(key string) error {
	err := d.client.BFInsert(d.Context(), key, &redis.BFInsertOptions{Capacity: 3_000_000, Error: 0.01}, batchOfItems(d.added[key])...).Err()
	if err == nil {
		d.added[key]++
	} else {
		assert.EqualError(d, err, "ERR "+ErrDiskFull.Error())
	}
	return err
}

func (d *smallDisk) expectWrites(key string) {
	require.Eventually(d, func() bool { return d.add(key) == nil }, patience, poll)
}

func (d *smallDisk) expectEveryItem() {
	for key, batches := range d.added {
		for number := range batches {
			found, err := d.client.BFMExists(d.Context(), key, batchOfItems(number)...).Result()
			require.NoError(d, err)
			require.NotContains(d, found, false, key)
		}
	}
}

func (d *smallDisk) expectIdle() {
	ticks := func() int { // hundredths of a second
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", d.PID()))
		assert.NoError(d, err)
		fields := strings.Fields(string(stat))
		user, _ := strconv.Atoi(fields[13])
		system, _ := strconv.Atoi(fields[14])
		return user + system
	}
	before := ticks()
	assert.Never(d, func() bool { return ticks()-before > 30 }, 1500*time.Millisecond, 100*time.Millisecond, "a core spins")
}

func (d *smallDisk) free() int64 {
	var stat syscall.Statfs_t
	assert.NoError(d, syscall.Statfs(d.mount, &stat))
	return int64(stat.Bavail) * int64(stat.Bsize) //nolint:unconvert,nolintlint // the types vary by system
}

// fill plays another program, which takes every free byte.
func (d *smallDisk) fill() {
	file, err := os.OpenFile(filepath.Join(d.mount, "other"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if !assert.NoError(d, err) {
		return
	}
	defer file.Close()
	for zeros := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(zeros)
	}
	assert.ErrorIs(d, err, syscall.ENOSPC)
}

// keepFull also takes whatever weir frees, until the returned function is called.
func (d *smallDisk) keepFull() (stop func()) {
	ctx, cancel := context.WithCancel(d.Context())
	var filling sync.WaitGroup
	filling.Go(func() {
		for ticks := time.Tick(time.Millisecond); ctx.Err() == nil; <-ticks {
			d.fill()
		}
	})
	d.Cleanup(filling.Wait)
	return func() {
		cancel()
		filling.Wait()
	}
}

func (d *smallDisk) freeSpace() { require.NoError(d, os.Remove(filepath.Join(d.mount, "other"))) }

func (d *smallDisk) del(keys ...string) {
	require.NoError(d, d.client.Del(d.Context(), keys...).Err())
	for _, key := range keys {
		delete(d.added, key)
	}
}

func TestFiltersFillTheDisk(t *testing.T) {
	d := startOnSmallDisk(t)
	filters := 0
	for ; d.add(fmt.Sprint(filters)) == nil; filters++ {
		_ = d.client.Save(t.Context()) // the last may have no space
	}
	assert.GreaterOrEqual(t, filters, 11, "two thirds of the disk hold filters")
	d.expectEveryItem()
	d.expectIdle()
	d.del("0", "1", "2")
	d.expectWrites("new")
	require.NoError(t, d.Restart())
	d.expectEveryItem()
}

func TestDeleteFreesADiskThatAnotherProgramFilled(t *testing.T) {
	d := startOnSmallDisk(t)
	for _, key := range []string{"kept", "a", "b", "c", "d"} {
		require.NoError(t, d.add(key))
	}
	require.NoError(t, d.client.Save(t.Context()).Err())
	d.fill()
	require.Eventually(t, func() bool { return d.client.BFAdd(t.Context(), "a", "x").Err() != nil }, patience, poll)
	require.Error(t, d.add("kept"))
	d.del("a", "b", "c", "d")
	d.expectWrites("kept")
	d.expectEveryItem()
}

func TestStartOnAFullDisk(t *testing.T) {
	d := startOnSmallDisk(t)
	require.NoError(t, d.add("a"))
	d.Kill()
	d.fill()
	require.NoError(t, d.Restart(), "the ballast makes space")
	d.expectEveryItem()
	require.Error(t, d.add("a"))

	d.Kill()
	d.fill()
	assert.ErrorContains(t, d.Restart(), ErrDiskFull.Error())
	d.freeSpace()
	require.NoError(t, d.Restart())
	d.expectEveryItem()
	d.expectWrites("a")
}

// The writes and snapshots keep Pebble flushing and compacting as the space goes.
func TestAnotherProgramKeepsTheDiskFull(t *testing.T) {
	d := startOnSmallDisk(t)
	require.NoError(t, d.add("read"))
	for round := range rounds(1, 25) {
		var writing sync.WaitGroup
		for range 10 + round*7%40 {
			d.expectWrites("written")
		}
		writing.Go(func() { _ = d.client.Save(t.Context()) })
		writing.Go(func() {
			for d.add("written") == nil { //nolint:revive // the loop's test does the work
			}
		})
		stop := d.keepFull()
		require.Eventually(t, func() bool { return d.client.Exists(t.Context(), "read").Val() == 1 && d.free() == 0 }, patience, poll)
		d.expectIdle()
		assert.EqualError(t, d.client.BFAdd(t.Context(), "read", "x").Err(), "ERR "+ErrDiskFull.Error())
		assert.True(t, d.client.BFExists(t.Context(), "read", "item-0").Val())
		assert.NoError(t, d.client.Info(t.Context()).Err())
		stop()
		d.freeSpace()
		writing.Wait()
		d.expectWrites("written")
	}
	require.NoError(t, d.Restart())
	d.expectEveryItem()
}
