package filter

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/codec"
)

// laterMutation is one that a later build might write.
type laterMutation struct {
	Mutation
	number op
	fields func(*codec.Codec)
}

func (m laterMutation) op() op              { return m.number }
func (m laterMutation) code(c *codec.Codec) { m.fields(c) }
func (m laterMutation) level() Level        { return NewestLevel + 1 }

func TestWhatALaterBuildWritesIsRefusedByName(t *testing.T) {
	create := &Create{Key{Name: "k"}, smallBloom}
	withSection := laterMutation{number: opCreate, fields: func(c *codec.Codec) {
		create.code(c)
		c.Section("later", true)
	}}
	for want, entry := range map[string]*Entry{
		"mutation 200":                      {Mutations: []Mutation{laterMutation{number: 200, fields: create.code}}},
		`section "later"`:                   {Mutations: []Mutation{withSection, create}},
		"kind of filter 99":                 {Mutations: []Mutation{&Create{Settings: Settings{Kind: 99}}}},
		fmt.Sprint("level ", NewestLevel+1): {Rules: NewestLevel + 1},
	} {
		_, err := DecodeEntry(entry.Append(nil))
		require.ErrorIs(t, err, ErrNewer)
		require.EqualError(t, err, want+" needs a newer weir")
	}
}

func TestAnEntryHasTheLevelOfItsNewestMutation(t *testing.T) {
	entry := Entry{Mutations: claimSteps(t)}
	require.Equal(t, ReleasedLevel, entry.Level())
	require.NoError(t, entry.CheckLevel(0))
	entry.Mutations = append(entry.Mutations, laterMutation{}, &DistrustAll{})
	require.Equal(t, NewestLevel+1, entry.Level())
	require.ErrorIs(t, entry.CheckLevel(NewestLevel), ErrLevel)
}

func TestALaterRecordOrHeaderIsRefusedByName(t *testing.T) {
	ks, log := newMemoryKeyspace(t)
	mustDo(t, ks, &Create{Key{Name: "k"}, smallBloom})
	extend := func(data []byte) []byte {
		return codec.Append(data, func(c *codec.Codec) { c.Section("later", true) })
	}
	log.store = func(s *Snapshot) error {
		restored, _ := newMemoryKeyspace(t)
		_, err := restored.RestoreHeader(extend(s.Header))
		require.ErrorIs(t, err, ErrNewer)
		return restoreRecords(restored, Record{1, extend(s.Records[0].Bytes)})
	}
	require.ErrorIs(t, ks.Freeze().Save(), ErrNewer)
}
