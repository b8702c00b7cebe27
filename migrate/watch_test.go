package migrate

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/redisinfo"
)

// dumpCounter counts the dumps that a client begins.
type dumpCounter struct{ atomic.Int64 }

func (*dumpCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*dumpCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (c *dumpCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "bf.scandump" && cmd.Args()[2] == int64(0) {
			c.Add(1)
		}
		return next(ctx, cmd)
	}
}

func TestReadsAgainOnlyWhatItCouldNotWatch(t *testing.T) {
	const filters, unwatched = mostWatched + 3, 3
	p := newPair(t)
	pipe := p.from.Pipeline()
	for i := range filters {
		pipe.BFAdd(t.Context(), fmt.Sprint(i), "x")
	}
	_, err := pipe.Exec(t.Context())
	require.NoError(t, err)
	var dumps dumpCounter
	p.from.AddHook(&dumps)
	assert.Len(t, p.migrate(Options{}), filters)
	assert.EqualValues(t, filters+unwatched, dumps.Load())
}

func TestWatchesOnlyWhereThatIsSafe(t *testing.T) {
	canWatch := func(version string, poolSize int) bool {
		client := redis.NewClient(&redis.Options{PoolSize: poolSize})
		defer client.Close()
		return (&node{client, redisinfo.Info{"redis_version": version}}).canWatch()
	}
	for version, want := range map[string]bool{"": false, "5.0.14": false, "6.0.6": false, "6.2.0": true, "10.0.1": true} {
		assert.Equal(t, want, canWatch(version, workers+1), version)
	}
	assert.False(t, canWatch("8.8.0", 1))
}

func TestALostWatchHidesNoWrite(t *testing.T) {
	p := newPair(t)
	writer := p.from
	p.do(writer, "BF.ADD", "k", "x")
	var dialed sync.Map
	p.from = redis.NewClient(&redis.Options{Addr: writer.Options().Addr, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err == nil {
			dialed.Store(conn, nil)
		}
		return conn, err
	}})
	defer p.from.Close()
	err := p.plan("*").Run(t.Context(), Options{Attempts: 1, Sent: func(int) {}, Done: func(Filter, error) {
		for conn := range dialed.Range {
			_ = conn.(*net.TCPConn).CloseWrite() // the server then hangs up, as on an idle client
		}
		p.do(writer, "BF.ADD", "k", "y")
	}})
	assert.Equal(t, &OutdatedError{[]string{"k"}}, err)
}
