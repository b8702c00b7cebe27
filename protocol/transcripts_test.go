package protocol_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		for _, version := range []int{2, 3} {
			t.Run(fmt.Sprintf("%s/RESP%d", filepath.Base(path), version), func(t *testing.T) {
				t.Parallel()
				transcript.Run(t, nodetest.Start(t).Addr(), path, version)
			})
		}
	}
}
