package redisinfo

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

const replica = "# Server\r\nrun_id:a\r\nprocess_id:1\r\nloading:0\r\nrole:slave\r\nmaster_link_status:up\r\nmaster_replid:x\r\n"

func TestEachChangeIsNamed(t *testing.T) {
	for field, cause := range map[string]string{
		"run_id:b":                "restarted",
		"process_id:2":            "restarted",
		"role:master":             "failover",
		"master_replid:y":         "failover",
		"master_link_status:down": "link to its primary is down",
		"loading:1":               "still loading",
		"redis_mode:sentinel":     "Sentinel",
		"server_mode:sentinel":    "Sentinel",
	} {
		assert.ErrorContains(t, Parse(replica+field).CheckUnchanged(Parse(replica)), cause, field)
	}
}

func TestHarmlessChangesPass(t *testing.T) {
	assert.NoError(t, Parse(replica+"uptime_in_seconds:9").CheckUnchanged(Parse(replica)))
	assert.NoError(t, Parse("role:master\nmaster_replid:y").CheckUnchanged(Parse("role:master\nmaster_replid:x")))
	assert.NoError(t, Info(nil).CheckUnchanged(nil))
}

func FuzzParse(f *testing.F) {
	f.Add(replica + "db10:keys=1\r\ndb2:keys=1\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		info := Parse(text)
		for name, value := range info {
			assert.Contains(t, text, name+":"+value)
		}
		assert.True(t, slices.IsSorted(info.Databases()))
	})
}
