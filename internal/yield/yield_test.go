package yield

import (
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestYieldWakesAReaderOnOneCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	requests, client, err := os.Pipe()
	require.NoError(t, err)
	defer requests.Close()
	defer client.Close()
	served := make(chan error, 1)
	var y Yielder
	defer y.Close()
	for range 100 {
		go func() {
			_, err := requests.Read(make([]byte, 1))
			served <- err
		}()
		y.Yield()
		_, err := client.Write([]byte{0})
		require.NoError(t, err)
		for yields := 0; len(served) == 0; yields++ {
			require.Less(t, yields, 20)
			y.Yield()
		}
		require.NoError(t, <-served)
	}
}
