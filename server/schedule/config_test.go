package schedule

import (
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/filter/rebuild"
)

const secret = "s3cret @/?#%:+&"

func testEnvironment(name string) (string, bool) {
	value, isSet := map[string]string{"PASSWORD": secret, "HOST": "db:5432", "URL": "redis://:s3cret@cache/1"}[name]
	return value, isSet
}

const example = `
[[filter]]
key = "orders"
error = 0.001
capacity = 5000
from = "postgres://reader:${PASSWORD}@${HOST}/shop"
query = "SELECT id FROM orders WHERE note <> '${NOT_A_VARIABLE}'"
max-wait = "1m"
cron = "CRON_TZ=Asia/Tokyo 0 3 * * *"

[[filter]]
key = "orders"
db = 2
kind = "cuckoo"
from = "${URL}"
strip-prefix = "order:"
force = true
every = "6h"
`

func TestCommandErrorsMaskOtherSourcesPasswords(t *testing.T) {
	filters, err := parse(example+`
		[[filter]]
		key = "users"
		exec = "echo '`+secret+`, s3cret, own, db:5432' >&2; false"
		settle = "0s"`, FollowFlags{}, testEnvironment, "own")
	require.NoError(t, err)
	_, err = filters[2].Source.Read(t.Context(), nil, nil)
	assert.ErrorContains(t, err, `"***, ***, ***, db:5432"`)
}

func TestParse(t *testing.T) {
	filters, err := parse(example, FollowFlags{}, testEnvironment)
	require.NoError(t, err)
	require.Len(t, filters, 2)
	noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

	assert.Equal(t, rebuild.Options{ErrorRate: 0.001, Capacity: 5000}, filters[0].Options)
	assert.Equal(t, "postgres://db:5432/shop", filters[0].Source.String())
	assert.Equal(t, noon.Add(6*time.Hour), filters[0].Schedule.Next(noon))

	assert.Equal(t, filter.Key{DB: 2, Name: "orders"}, filters[1].Key)
	assert.Equal(t, filter.Cuckoo, filters[1].Kind)
	assert.True(t, filters[1].Force)
	assert.Equal(t, "redis://cache/1", filters[1].Source.String())
	assert.Equal(t, noon.Add(6*time.Hour), filters[1].Schedule.Next(noon))
}

func TestSecretsStayText(t *testing.T) {
	parsed, err := url.Parse(expand("postgres://me:${PASSWORD}@${HOST}/shop?sslpassword=${PASSWORD}", testEnvironment))
	require.NoError(t, err)
	password, _ := parsed.User.Password()
	assert.Equal(t, secret, password)
	assert.Equal(t, "db:5432", parsed.Host)
	assert.Equal(t, url.Values{"sslpassword": {secret}}, parsed.Query())
}

func TestBadFiles(t *testing.T) {
	const keyed = "[[filter]]\nkey = 'k'\n"
	const valid = keyed + "from = 'ids.txt'\n"
	for text, message := range map[string]string{
		"port = 1":                       "unknown key port",
		"[[filter]]\nfrom = 'a'":         "key is missing",
		keyed:                            "give one source",
		keyed + "from = '-'":             "standard input",
		keyed + "from = '${UNSET}'":      "UNSET is not set",
		keyed + "exec = 'dump ${UNSET}'": "UNSET is not set",
		keyed + "from = 'mysql://u:${PASSWORD}@db'": "needs --query",
		valid + valid:                            `filter 2 ("k"): the key is declared twice`,
		valid + "evry = '1h'":                    "unknown key filter.evry",
		valid + "window = 3600":                  "would forget",
		valid + "every = 3600":                   "not a duration",
		valid + "every = '0s'":                   "at least 1s",
		valid + "every = '1h'\ncron = '@daily'":  "not both",
		valid + "cron = 'nightly'":               "cron: expected exactly 5 fields",
		valid + "cron = 'TZ=UTC'":                "no time",
		valid + "cron = '0 0 30 2 *'":            "never comes",
		valid + "db = 16":                        "below 16",
		valid + "kind = 'xor'":                   "kind must be",
		valid + "error = 0.0":                    "above 0",
		valid + "error = nan":                    "above 0",
		valid + "error = 1e-20\nkind = 'cuckoo'": "too low",
		valid + "capacity = -1":                  "negative",
	} {
		_, err := parse(text, FollowFlags{}, testEnvironment)
		if assert.ErrorContains(t, err, message, text) {
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example)
	f.Fuzz(func(t *testing.T, text string) {
		filters, _ := parse(text, FollowFlags{}, testEnvironment)
		for _, declared := range filters {
			require.NotNil(t, declared.Source)
			require.Less(t, int(declared.Key.DB), filter.Databases)
		}
	})
}
