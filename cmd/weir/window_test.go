package main

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/bloom"
	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestAWindowGoesFromWeirToWeirButNotIntoTheLibrary(t *testing.T) {
	r, target := newExportRig(t), nodetest.Start(t).Addr()
	r.do(append([]any{"BF.INSERT", "seen", "WINDOW", 3600, "ITEMS"}, exportItems("item", 500)...)...)
	require.NoError(t, r.run("export", "seen"))
	_, err := bloom.Read(bytes.NewReader(r.file()))
	require.ErrorIs(t, err, bloom.ErrWindow)
	require.NoError(t, r.run("import", "imported"))

	mustOperate(t, "migrate", "--from", "redis://"+r.client.Options().Addr, "--url", "redis://"+target)
	c := transcript.Dial(t, target)
	for _, key := range []string{"seen", "imported"} {
		c.Expect("BF.INFO "+key+" WINDOW", "[ :3600 ]")
		c.Expect("BF.MEXISTS "+key+" item0 item499", "[ :1 :1 ]")
	}
	require.Regexp(t, `seen +bloom,window=3600s`, mustOperate(t, "status", "--url", "redis://"+target))
	require.Contains(t, mustOperate(t, "status", "--json", "--url", "redis://"+target), `"window_seconds":3600`)
}
