package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestRunningAGroup(t *testing.T) {
	const secret = "correct horse battery staple"
	t.Setenv(secretVariable, secret)
	first := testserver.Weir(t, "--group-listen", "127.0.0.1:0")
	_, err := operate(t, "group", "status", "--url", first.URL)
	require.ErrorContains(t, err, "weir group init")
	assert.Contains(t, mustOperate(t, "group", "init", "--url", first.URL), "founded a group")
	_, err = operate(t, "group", "init", "--url", first.URL)
	require.ErrorContains(t, err, "in a group already")
	transcript.Dial(t, first.Addr).Expect("BF.ADD k x", ":1")
	joining := []string{"--group-listen", "127.0.0.1:0", "--join", first.GroupAddr()}
	voter, sidecar := testserver.Weir(t, joining...), testserver.Weir(t, append(joining, "--sidecar")...)
	require.Eventually(t, func() bool {
		status, err := operate(t, "group", "status", "--url", first.URL)
		return err == nil && regexp.MustCompile(`(?s)leader +current.*follower +current`).MatchString(status) && regexp.MustCompile(`sidecar +current`).MatchString(status)
	}, time.Minute, 10*time.Millisecond)

	assert.Regexp(t, `VERSION +LEASE\n.*iB +[^-\s]`, mustOperate(t, "group", "status", "--url", first.URL))
	assert.Equal(t, "removed "+voter.GroupAddr()+"\n", mustOperate(t, "group", "remove", voter.GroupAddr(), "--url", sidecar.URL))
	require.Error(t, voter.Wait())
	assert.Contains(t, voter.Log(), "weir: this node was removed from its group")

	first.Kill()
	status, err := operate(t, "group", "status", "--url", sidecar.URL)
	require.ErrorContains(t, err, "no leader answers")
	assert.Contains(t, status, "unreachable")

	_, err = operate(t, "group", "recover", "--dir", sidecar.Dir)
	require.ErrorContains(t, err, "in use")
	sidecar.Kill()
	sidecar.Args = nil
	require.ErrorContains(t, sidecar.Restart(), "belongs to a member of a group")
	assert.Contains(t, mustOperate(t, "group", "recover", "--dir", sidecar.Dir), "no filter is trusted")
	require.NoError(t, sidecar.Restart())
	transcript.Dial(t, sidecar.Addr).Expect("BF.MEXISTS k x y", "[ :1 :0 ]")
	_, err = operate(t, "group", "status", "--url", sidecar.URL)
	require.ErrorContains(t, err, "not in a group")
	assert.NotContains(t, first.Log()+voter.Log()+sidecar.Log(), secret)
}

func TestGroupFlagsAreChecked(t *testing.T) {
	serve := func(flags string) error {
		_, err := operate(t, append([]string{"serve", "--port", "0", "--dir", t.TempDir()}, strings.Fields(flags)...)...)
		return err
	}
	t.Setenv(secretVariable, "")
	require.ErrorContains(t, serve("--group-listen 127.0.0.1:0"), "needs WEIR_GROUP_SECRET")
	t.Setenv(secretVariable, "correct horse battery staple")
	for flags, want := range map[string]string{
		"--sidecar":           "need --group-listen",
		"--group-listen 6391": `"6391" is not HOST:PORT`,
		"--group-listen 127.0.0.1:0 --join redis://host:1":   "is not HOST:PORT",
		"--group-listen 127.0.0.1:0 --sidecar":               "needs --join",
		"--group-listen 127.0.0.1:0 --appendfsync everysec":  "needs --appendfsync always",
		"--group-listen 127.0.0.1:0 --group-drop-after 10ms": "at least 1s",
		"--group-listen 127.0.0.1:0 --group-lease 5s":        "from 10ms to 1s",
		"--group-listen 127.0.0.1:0 --group-lease -1s":       "from 10ms to 1s",
	} {
		require.ErrorContains(t, serve(flags), want)
	}
}
