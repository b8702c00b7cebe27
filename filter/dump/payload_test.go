package dump

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/rdb"
	"github.com/weir/weir/internal/testing/dumpfixture"
)

var (
	key   = filter.Key{Name: "k"}
	items = [][]byte{[]byte("a"), []byte("B")}
)

// newKeyspace has no log, as these tests call Apply themselves.
func newKeyspace() *filter.Keyspace { return filter.New(nil, 1<<20, time.Now) }

// apply takes a mutation through its stored form, as a replay would.
func apply(t testing.TB, ks *filter.Keyspace, m filter.Mutation) (result filter.Result) {
	entry, err := filter.DecodeEntry((&filter.Entry{MemoryLimit: 1 << 20, Mutations: []filter.Mutation{m}}).Append(nil))
	require.NoError(t, err)
	ks.Apply(ks.Index()+1, entry, func(tx *filter.Tx) { result = tx.Next() })
	return result
}

func payloadOf(t testing.TB, ks *filter.Keyspace) (payload []byte) {
	ks.Read(func(v filter.View) {
		p, err := Payload(v, v.At(key))
		require.NoError(t, err)
		payload = p.Append(nil, v.GiveWay)
	})
	return payload
}

// samples are RedisBloom's payloads, and one of each kind of native filter.
func samples(t testing.TB) (payloads [][]byte) {
	for _, fixture := range dumpfixture.LoadPayloads(t, "testdata/payloads.json") {
		payloads = append(payloads, fixture.Payload)
	}
	for _, settings := range []filter.Settings{
		{Kind: filter.Bloom, Capacity: 1, ErrorRate: 0.1, Expansion: 2},
		{Kind: filter.Cuckoo, Capacity: 8, BucketSize: 2, MaxIterations: 5, Fold: true},
	} {
		ks := newKeyspace()
		require.NoError(t, apply(t, ks, &filter.Add{Key: key, Settings: settings, Items: items}).Err)
		payloads = append(payloads, payloadOf(t, ks))
	}
	return payloads
}

// restoreOver requires that a value either becomes a working filter, or leaves the old one and its memory as they were.
func restoreOver(t *testing.T, value []byte) error {
	ks := newKeyspace()
	require.NoError(t, apply(t, ks, &filter.Create{Key: key, Settings: filter.Settings{Capacity: 1, ErrorRate: 0.1}}).Err)
	old, used := payloadOf(t, ks), ks.UsedMemory()
	m, err := Restore(key, dumpfixture.Seal(value, 14))
	if err == nil {
		m.Replace = true
		err = apply(t, ks, m).Err
	}
	if err != nil {
		require.Equal(t, old, payloadOf(t, ks))
		require.Equal(t, used, ks.UsedMemory())
		return err
	}
	added := apply(t, ks, &filter.Add{Key: key, Settings: filter.Settings{Kind: m.Header.Kind}, Items: items, MaxTables: 8})
	again, err := Restore(key, payloadOf(t, ks))
	require.NoError(t, err)
	ks = newKeyspace()
	if err := apply(t, ks, again).Err; err != nil {
		require.ErrorIs(t, err, filter.ErrNoMemory)
	} else if added.Refused == nil {
		found := make([]bool, len(items))
		ks.Read(func(v filter.View) { require.NoError(t, v.At(key).Lookup(items, found)) })
		require.NotContains(t, found, false)
	}
	return nil
}

func TestDamagedPayloadsAreRefused(t *testing.T) {
	for _, payload := range samples(t) {
		value := dumpfixture.Value(payload)
		require.NoError(t, restoreOver(t, value))
		assert.ErrorIs(t, restoreOver(t, append(slices.Clone(value), 0)), rdb.ErrMalformed)
		for at := range payload {
			damaged := slices.Clone(payload)
			damaged[at] ^= 1 << (at % 8)
			_, err := Restore(key, damaged)
			require.ErrorIs(t, err, rdb.ErrChecksum)
		}
		for size := range value {
			require.Error(t, restoreOver(t, value[:size]))
		}
	}
}

func TestOtherVersionsAreRefused(t *testing.T) {
	value := dumpfixture.Value(samples(t)[0])
	_, err := Restore(key, dumpfixture.Seal(value, 15))
	assert.ErrorIs(t, err, rdb.ErrChecksum)
	value[9]-- // the last byte of the type's id
	assert.ErrorContains(t, restoreOver(t, value), "version 3 of the encoding of MBbloom--")
}

// FuzzRestore gives every input a right checksum, so that the fuzzer gets past it.
func FuzzRestore(f *testing.F) {
	for _, payload := range samples(f) {
		f.Add(dumpfixture.Value(payload))
	}
	f.Fuzz(func(t *testing.T, value []byte) { _ = restoreOver(t, value) })
}
