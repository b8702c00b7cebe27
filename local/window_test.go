package local

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
)

func TestTheMemoryFollowsAWindowAsItTurns(t *testing.T) {
	needLinux(t)
	config := nodetest.Config(t)
	config.UnixSocket = nodetest.SocketPath(t)
	_, skip := nodetest.StartSkipping(t, config)
	w := connect(t, config.UnixSocket, "")
	w.do("BF.RESERVE", "k", 1e-9, 400, "WINDOW", 3600)
	f := w.open("k")
	w.send(items(0, 50), "BF.MADD", "k")
	renewed := startReaders(t, f, false)
	renewed.acknowledged.Store(50)
	for step := 1; step <= 8; step++ {
		w.send(append(items(0, 50), items(100*step, 100*step+100)...), "BF.MADD", "k")
		skip(15 * time.Minute)
		require.Equal(t, step < 5, contains(t, f, item(100)))
		w.requireSameAnswers(f, items(0, 1000))
	}
	renewed.stop()
	skip(time.Hour)
	awaitMemory(t, f)
	require.True(t, saysAbsent(f, item(0)))
}
