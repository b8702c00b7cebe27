package filter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyAChangeOfAuditNeedsTheSecondLevel(t *testing.T) {
	for audit, level := range map[int]Level{Unchanged: ReleasedLevel, 0: SecondLevel, DefaultGuardConfig.Audit: SecondLevel} {
		config := DefaultGuardConfig
		config.Audit = audit
		entry := &Entry{Mutations: []Mutation{&ConfigureGuard{Key{Name: "k"}, config}}}
		assert.Equal(t, level, entry.Level())
		decoded, err := DecodeEntry(entry.Append(nil))
		require.NoError(t, err)
		assert.Equal(t, entry.Mutations, decoded.Mutations)
	}
}
