//go:build linux

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/bench/load"
)

// In these rows a server that has the bulk commands gets them, and any other gets BF.MEXISTS or BF.MADD.

func (p plan) bulkRows(small, large filter) []*row {
	client := func(name string, work scenario, goal float64) *row {
		return &row{name: fmt.Sprintf("%s: bulk lookups of %d, %s", name, bulk.items, small), work: work, goal: times(goal)}
	}
	server := func(f filter, goal float64) *row {
		work := bestOf{lookups{"BF.BULKEXISTS", bulk, f}, lookups{"BF.MEXISTS", bulk, f}}
		return &row{name: fmt.Sprintf("bulk lookups%s, %s", bulk, f), work: work, goal: times(goal)}
	}
	script := func(command scriptCommand) scenario {
		return bestOf{viaScript{command, "bulk", small}, viaScript{command, "separate", small}}
	}
	return []*row{
		client("go-redis", bestOf{viaLibrary{openBulkGoRedis, bulk, small}, viaLibrary{openGoRedis, bulk, small}}, 5),
		client("redis-py", script(python), 10),
		client("node-redis", script(node), 5),
		server(small, 5),
		server(large, 12),
		writeRow("bulk adds", bulk, large, bestOf{adds{"BF.BULKADD", bulk, large}, adds{"BF.MADD", bulk, large}}, 8),
	}
}

// bestOf does the same work with the bulk commands or, if the server lacks them, without.
type bestOf struct{ joined, separate scenario }

func (b bestOf) choose(ctx context.Context, s *subject) scenario {
	if redis.HasErrorPrefix(s.Do(ctx, "BF.BULKEXISTS", "missing", 0, "", "").Err(), "unknown command") {
		return b.separate
	}
	return b.joined
}

func (b bestOf) prepare(ctx context.Context, s *subject) error {
	return b.choose(ctx, s).prepare(ctx, s)
}

func (b bestOf) run(ctx context.Context, s *subject, number uint64) (sample, error) {
	return b.choose(ctx, s).run(ctx, s, number)
}

type bulkGoRedis struct{ goRedis }

func openBulkGoRedis(addr string, callers int) (library, error) {
	return bulkGoRedis{newGoRedis(addr, callers)}, nil
}

func (c bulkGoRedis) lookUp(ctx context.Context, key string, items []string) (ones int, err error) {
	answers, err := c.Do(ctx, "BF.BULKEXISTS", key, len(items), "\n", strings.Join(items, "\n")).Text()
	return strings.Count(answers, "1"), err
}

// itemPool is the items that a client library's batches are cut from, of which
// half are present. They are made beforehand, as an application has its ids already.
func itemPool(f filter) []string {
	pool := make([]string, 16_000) // With many more, the client's time goes to marking them in garbage collections.
	for i := range pool {
		pool[i] = load.Item(uint64(i%2)*f.items + rand.Uint64N(f.items))
	}
	rand.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
	return pool
}

var (
	//go:embed scripts/lookups.py
	pythonScript string
	//go:embed scripts/lookups.js
	nodeScript string
)

// scriptCommand returns the command that runs a script, without the script's arguments.
type scriptCommand func(context.Context) (*exec.Cmd, error)

func python(ctx context.Context) (*exec.Cmd, error) {
	for _, program := range []string{"python3", "/usr/bin/python3"} { // Debian's packages are for the second.
		if exec.CommandContext(ctx, program, "-c", "import redis").Run() == nil {
			return exec.CommandContext(ctx, program, "-c", pythonScript), nil
		}
	}
	return nil, errors.New("redis-py is missing, which .ci/install-clients installs")
}

// node runs in the directory where .ci/install-clients puts node-redis.
func node(ctx context.Context) (*exec.Cmd, error) {
	module, err := execute(ctx, "go", "env", "GOMOD")
	cmd := exec.CommandContext(ctx, "node", "--input-type=module", "-e", nodeScript)
	cmd.Dir = filepath.Join(filepath.Dir(string(module)), "examples", "node")
	return cmd, err
}

// viaScript has a script look up batches. The script keeps the time, so its start does not count.
type viaScript struct {
	command scriptCommand
	form    string
	filter  filter
}

func (v viaScript) prepare(ctx context.Context, s *subject) error {
	return s.fill(ctx, v.filter, v.filter.items)
}

func (v viaScript) run(ctx context.Context, s *subject, _ uint64) (sample, error) {
	cmd, err := v.command(ctx)
	if err != nil {
		return sample{}, err
	}
	cmd.Args = append(cmd.Args, "redis://"+s.Addr, v.filter.key, v.form, fmt.Sprint(s.duration.Seconds()), fmt.Sprint(bulk.items))
	cmd.Stdin = strings.NewReader(strings.Join(itemPool(v.filter), "\n"))
	return s.meter(0.5, func() (result load.Result, _ error) {
		output, err := outputOf(cmd)
		if err == nil {
			_, err = fmt.Sscan(string(output), &result.Items, &result.Ones, &result.Elapsed)
		}
		return result, err
	})
}
