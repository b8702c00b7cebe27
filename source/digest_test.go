package source

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADigestChangesOnlyWithWhatIsRead(t *testing.T) {
	const query = "SELECT id FROM orders"
	seen := map[string]bool{}
	for _, alike := range [][]Spec{
		{
			{From: "postgres://a:one@db/shop", Query: query},
			{From: "postgresql://b:two@db/shop?sslmode=require&password=three", Query: query + "\n", IsCurrent: true, Settle: 1},
		},
		{{From: "postgres://db/shop", Query: "SELECT lower(id) FROM orders"}},
		{{From: "postgres://db/shop", Query: query, Column: "id"}},
		{{From: "postgres://db/other", Query: query}},
		{{From: "postgres://db/shop?search_path=other", Query: query}},
		{{From: "redis://cache/0"}},
		{{From: "redis://cache/0", Match: "a*"}},
		{{From: "ids.txt"}, {From: "./ids.txt"}},
		{{Exec: "psql postgres://a:one@db/shop"}, {Exec: "psql postgres://a:two@db/shop"}},
		{{Exec: "psql postgres://a:one@db/other"}},
	} {
		var digests []string
		for _, spec := range alike {
			s, err := New(spec)
			require.NoError(t, err)
			digests = append(digests, s.Digest())
			assert.Equal(t, digests[0], s.Digest(), spec)
		}
		assert.False(t, seen[digests[0]], alike)
		seen[digests[0]] = true
	}
}
