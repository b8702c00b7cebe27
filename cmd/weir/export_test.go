package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/internal/testing/dumpfixture"
	"github.com/weir/weir/internal/testing/nodetest"
)

// exportRig is a server, and a path in an empty directory.
type exportRig struct {
	t      *testing.T
	client *redis.Client
	path   string
}

func newExportRig(t *testing.T) exportRig {
	client := redis.NewClient(&redis.Options{Addr: nodetest.Start(t).Addr(), ReadTimeout: -1})
	t.Cleanup(func() { _ = client.Close() })
	return exportRig{t, client, filepath.Join(t.TempDir(), "filter")}
}

func (r exportRig) do(args ...any) {
	r.t.Helper()
	require.NoError(r.t, r.client.Do(r.t.Context(), args...).Err())
}

func (r exportRig) run(command, key string, flags ...string) error {
	_, err := operate(r.t, append([]string{command, key, r.path, "--url", "redis://" + r.client.Options().Addr}, flags...)...)
	return err
}

func (r exportRig) file() []byte {
	data, err := os.ReadFile(r.path)
	require.NoError(r.t, err)
	return data
}

func (r exportRig) keys() []string { return r.client.Keys(r.t.Context(), "*").Val() }

func exportItems(prefix string, count int) (items []any) {
	for i := range count {
		items = append(items, prefix+strconv.Itoa(i))
	}
	return items
}

type itemSet interface{ Contains([]byte) bool }

func opener[F itemSet](read func(io.Reader) (F, error)) func(io.Reader) (itemSet, error) {
	return func(r io.Reader) (itemSet, error) { return read(r) }
}

func TestAnExportedFilterAnswersAsTheServerDoes(t *testing.T) {
	payloads := dumpfixture.LoadPayloads(t, "../../filter/dump/testdata/payloads.json")
	for name, test := range map[string]struct {
		family string
		create [][]any
		read   func(io.Reader) (itemSet, error)
	}{
		"bloom":           {"BF", [][]any{{"BF.RESERVE", "k", 0.1, 50}}, opener(bloom.Read)},
		"several chunks":  {"BF", [][]any{{"BF.RESERVE", "k", 0.01, 14_000_000}}, opener(bloom.Read)},
		"cuckoo":          {"CF", [][]any{{"CF.RESERVE", "k", 50, "ERROR", 0.1}}, opener(cuckoo.Read)},
		"imported bloom":  {"BF", [][]any{{"RESTORE", "k", 0, payloads[0].Payload}}, opener(bloom.Read)},
		"imported cuckoo": {"CF", [][]any{{"RESTORE", "k", 0, payloads[3].Payload}}, opener(cuckoo.Read)},
		"folded cuckoo":   {"CF", [][]any{{"CF.RESERVE", "k", 50, "FOLD"}}, opener(cuckoo.ReadFolded)},
		"folded by a rebuild": {"BF", [][]any{
			{"BF.REBUILD", "k", "BEGIN", "job"}, {"BF.ADD", "k", "Unfolded"}, {"BF.REBUILD", "k", "FOLD", "job"},
			{"BF.REBUILD", "k", "ADD", "job", 0, "source"}, {"BF.REBUILD", "k", "COMMIT", "job", 1},
		}, opener(bloom.ReadFolded)},
	} {
		t.Run(name, func(t *testing.T) {
			r, items := newExportRig(t), exportItems("Item", 500)
			for _, command := range test.create {
				r.do(command...)
			}
			r.do(append([]any{test.family + ".INSERT", "k", "ITEMS"}, items...)...)
			require.NoError(t, r.run("export", "k"))
			require.NoError(t, r.run("import", "again"))
			assert.Equal(t, r.client.Dump(t.Context(), "k").Val(), r.client.Dump(t.Context(), "again").Val())
			assert.EqualValues(t, -1, r.client.TTL(t.Context(), "again").Val())
			assert.ElementsMatch(t, []string{"k", "again"}, r.keys())

			f, err := test.read(bytes.NewReader(r.file()))
			require.NoError(t, err)
			probes := slices.Concat(items, exportItems("ÍTEM", 2000), []any{"Unfolded", "😀"})
			var answers []bool
			for _, probe := range probes {
				answers = append(answers, f.Contains([]byte(probe.(string))))
			}
			assert.Equal(t, r.client.BFMExists(t.Context(), "k", probes...).Val(), answers)
		})
	}
}

func TestTheLibrariesRefuseFilesThatTheyWouldMisread(t *testing.T) {
	r := newExportRig(t)
	r.do("BF.RESERVE", "folded", 0.01, 10, "FOLD")
	require.NoError(t, r.run("export", "folded"))
	_, err := bloom.Read(bytes.NewReader(r.file()))
	assert.ErrorIs(t, err, bloom.ErrFolded)

	r.do("BF.INSERT", "window", "WINDOW", 3600, "ITEMS", "a")
	require.NoError(t, r.run("export", "window", "--replace"))
	_, err = bloom.Read(bytes.NewReader(r.file()))
	assert.ErrorIs(t, err, bloom.ErrWindow)
	_, err = bloom.ReadFolded(bytes.NewReader(r.file()))
	assert.ErrorContains(t, err, "does not fold")
	require.NoError(t, r.run("import", "again"))
	assert.True(t, r.client.BFExists(t.Context(), "again", "a").Val())
}

func TestExportOfABusyFilter(t *testing.T) {
	for family, read := range map[string]func(io.Reader) (itemSet, error){"BF": opener(bloom.Read), "CF": opener(cuckoo.Read)} {
		r, items := newExportRig(t), exportItems("item", 2000)
		r.do(append([]any{family + ".INSERT", "k", "CAPACITY", 10, "ITEMS"}, items...)...) // a chunk for each of many layers
		ctx, stop := context.WithCancel(t.Context())
		var writers errgroup.Group
		writers.Go(func() (err error) {
			for i := 0; err == nil && ctx.Err() == nil; i++ {
				err = r.client.Do(t.Context(), family+".ADD", "k", i).Err()
			}
			return err
		})
		for range 10 {
			require.NoError(t, r.run("export", "k", "--replace"))
			f, err := read(bytes.NewReader(r.file()))
			require.NoError(t, err)
			assert.False(t, slices.ContainsFunc(items, func(item any) bool { return !f.Contains([]byte(item.(string))) }))
		}
		stop()
		require.NoError(t, writers.Wait())
		assert.Equal(t, []string{"k"}, r.keys())
	}
}

func TestAFailedExportOrImportChangesNothing(t *testing.T) {
	r := newExportRig(t)
	assert.ErrorContains(t, r.run("export", "k"), `exporting "k": no such key`)
	left, err := os.ReadDir(filepath.Dir(r.path))
	require.NoError(t, err)
	assert.Empty(t, left)

	f, err := cuckoo.New(cuckoo.Config{Capacity: 100})
	require.NoError(t, err)
	require.NoError(t, f.Add([]byte("new")))
	var saved bytes.Buffer
	_, err = f.WriteTo(&saved)
	require.NoError(t, err)
	good := saved.Bytes()
	flipped := slices.Clone(good)
	flipped[len(flipped)-10]++

	r.do("BF.ADD", "k", "old")
	for want, file := range map[string][]byte{
		"checksum": flipped, "cut short": good[:len(good)-10], "goes on after": slices.Repeat(good, 2), "starts with": []byte("a list of passwords"),
	} {
		require.NoError(t, os.WriteFile(r.path, file, 0o600))
		assert.ErrorContains(t, r.run("import", "k", "--replace"), want)
	}
	require.NoError(t, os.WriteFile(r.path, good, 0o600))
	assert.ErrorContains(t, r.run("export", "k"), "--replace was not given")
	assert.ErrorContains(t, r.run("import", "k"), "--replace was not given")
	assert.Equal(t, []string{"k"}, r.keys())
	assert.True(t, r.client.BFExists(t.Context(), "k", "old").Val())

	require.NoError(t, r.run("import", "k", "--replace"))
	assert.Equal(t, []bool{false, true}, r.client.CFMExists(t.Context(), "k", "old", "new").Val())
}
