package release

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/launch"
	"github.com/weir/weir/internal/testing/testserver"
)

var memberNames = []string{"voter1", "voter2", "voter3", "sidecar"}

// recordedHost is a loopback address that no test listens on. A member's directory
// holds its peers' addresses, and it calls them until it learns their new ones.
const recordedHost = "127.18.76.1"

// startGroup runs the members on free ports, with their directories in dir, and waits until all are current.
func startGroup(t *testing.T, program, dir, host string, isNew bool) (members []node) {
	t.Setenv("WEIR_GROUP_SECRET", "a secret for this test alone")
	var addresses []string
	for range memberNames {
		port, err := launch.FreePort()
		require.NoError(t, err)
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	for i, name := range memberNames {
		join := addresses[:3]
		if isNew {
			join = addresses[:min(i, 1)]
		}
		members = append(members, connect(t, testserver.WeirFrom(t, program, "--dir", filepath.Join(dir, name),
			"--group-listen", addresses[i], "--join", strings.Join(join, ","), fmt.Sprint("--sidecar=", name == "sidecar"))))
		if isNew && i == 0 {
			require.NoError(t, members[0].InitGroup())
		}
	}
	for _, member := range members {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			info := member.try("INFO replication").String()
			for _, line := range []string{"group_state:current", "group_voters:3", "group_sidecars:1"} {
				assert.Contains(t, info, line)
			}
		}, 2*time.Minute, 20*time.Millisecond)
	}
	return members
}

func TestGroup(t *testing.T) {
	forEachRelease(t, "group", func(t *testing.T, f files) {
		dir := t.TempDir()
		members := startGroup(t, *recorder, dir, recordedHost, true)
		writeEveryKind(members[1])
		// The other two will replay every write from the log.
		members[0].do("SAVE")
		members[3].do("SAVE")
		for i, member := range members {
			member.add("bloom-shared", 100*i, 100*(i+1))
			member.add("cuckoo-shared", 100*i, 100*(i+1))
		}
		f.saveDescription(t, members[0].describe())
		for _, member := range slices.Backward(members) {
			member.Kill()
		}
		f.pack(t, dir)
	}, func(t *testing.T, f files) {
		members := startGroup(t, testserver.WeirBinary(t), f.unpack(t), "127.0.0.1", false)
		for i, member := range members {
			require.Equal(t, f.description(t), member.describe(), memberNames[i])
		}
		for i, member := range members {
			member.add("bloom-shared", 400+100*i, 500+100*i)
			member.add("cuckoo-shared", 400+100*i, 500+100*i)
		}
		for _, member := range members {
			member.requirePresent("bloom-shared", 0, 800)
			member.requirePresent("cuckoo-shared", 0, 800)
		}
	})
}
