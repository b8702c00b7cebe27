package filter

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func foldingBloom() Settings {
	settings := smallBloom
	settings.Fold = true
	return settings
}

func TestFoldingNeedsTheSecondLevel(t *testing.T) {
	begin := BeginRebuild{Settings: foldingBloom()}
	for _, m := range []Mutation{
		&Create{Settings: foldingBloom()}, &Add{Settings: foldingBloom()}, &begin, &ClaimRebuild{BeginRebuild: begin},
		&FoldRebuild{}, &LoadHeader{Folding: Folding{on: true}},
	} {
		entry, err := DecodeEntry((&Entry{Mutations: []Mutation{m}}).Append(nil))
		require.NoError(t, err)
		assert.ErrorIs(t, entry.CheckLevel(ReleasedLevel), ErrLevel, "%T", m)
	}
}

func TestDeclaringFoldingMakesAPlainFilterUnbuilt(t *testing.T) {
	ks, _ := newMemoryKeyspace(t)
	key := Key{Name: "k"}
	mustDo(t, ks, &Declare{Key: key, Declaration: Declaration{Settings: smallBloom, Source: "s"}})
	ks.Read(func(v View) { v.At(key).state = Ready })
	mustDo(t, ks, &Declare{Key: key, Declaration: Declaration{Settings: foldingBloom(), Source: "s"}})
	ks.Read(func(v View) { assert.Equal(t, Unbuilt, v.At(key).State()) })
}
