package guard

import (
	"errors"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/local"
)

func TestLocal(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("skipped: only Linux shares memory")
	}
	config := nodetest.Config(t)
	config.UnixSocket = filepath.Join(t.TempDir(), "sock")
	w := &world{T: t}
	w.weir, w.cache = w.dial(nodetest.StartWith(t, config).Addr()), w.dial(testserver.Redis(t).Addr)
	w.do(w.weir, "BF.RESERVE", "f", 1e-9, 1000)
	filter, err := local.Open(t.Context(), "unix://"+config.UnixSocket, "f")
	require.NoError(t, err)
	defer filter.Close()
	p := w.process(func(c *Config) { c.Local = filter })
	load := func(id int) {
		r := p.read(id)
		p.query(id).reply(rows{id: "row"})
		<-r.done
		require.Equal(t, rows{id: "row"}, r.found)
	}

	load(7) // An untrusted filter rejects nobody.

	w.do(w.weir, "GUARD.TRUST", "f")
	w.until(func() bool { // The cache has that row, so it cannot have been asked.
		_, err := p.Get(t.Context(), 7)
		return errors.Is(err, ErrNotFound)
	})

	require.NoError(t, p.Create(t.Context(), nil, 8))
	load(8)

	before := w.info("absent")
	for id := range 2 * auditedShare {
		_, err := p.Get(t.Context(), 1000+id)
		require.ErrorIs(t, err, ErrNotFound)
	}
	require.GreaterOrEqual(t, w.info("absent")-before, int64(2), "some reach weir's audit")
}
