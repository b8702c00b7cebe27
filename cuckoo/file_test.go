package cuckoo

import (
	"bytes"
	"encoding/hex"
	"io"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/filterfile"
	"github.com/weir/weir/internal/slab"
	"github.com/weir/weir/internal/testing/dumpfixture"
)

func save(t testing.TB, f *Filter) []byte {
	t.Helper()
	var file bytes.Buffer
	written, err := f.WriteTo(&file)
	require.NoError(t, err)
	require.EqualValues(t, file.Len(), written)
	return file.Bytes()
}

// forge returns a file with any contents, and the right checksums.
func forge(t testing.TB, record, data []byte) io.Reader {
	t.Helper()
	var file bytes.Buffer
	_, err := filterfile.Write(&file, filterfile.Cuckoo, record, []*slab.Slab{{Bytes: data}})
	require.NoError(t, err)
	return &file
}

func mustNew(t testing.TB, cfg Config) *Filter {
	t.Helper()
	f, err := New(cfg)
	require.NoError(t, err)
	return f
}

// Users keep these bytes, so every later version must read them.
func TestSavedBytesArePinned(t *testing.T) {
	const golden = "776569722e63660a0125000000000000000100040ad7a3eb51b81e3e04f403020100000000000000040b000120030100c4fb89b50608b40adb9f4ba131d10000000000000000c47da2660000000000000000000000000000000000000000000000000000000000000000c47da266000000000000000000000000314bf14e"
	f := mustNew(t, Config{Capacity: 4, Expansion: 2, Salt: 1})
	addAll(t, f, append(slices.Repeat([][]byte{[]byte("oak")}, 10), []byte("ash")))
	require.Equal(t, golden, hex.EncodeToString(save(t, f)))

	loaded, err := Read(hex.NewDecoder(bytes.NewBufferString(golden)))
	require.NoError(t, err)
	require.EqualValues(t, 10, loaded.Copies([]byte("oak")))
}

func TestALoadedFilterCarriesOnLikeTheOriginal(t *testing.T) {
	for _, f := range []*Filter{
		mustNew(t, Config{Capacity: 4, Expansion: 1}),
		mustNew(t, Config{Capacity: 100, Expansion: 2, ErrorRate: 0.001, BucketSize: 3}),
		createImported(t, nil, header{Buckets: 64, BucketSize: 2, MaxIterations: 20, Expansion: 2}),
	} {
		addRange(t, f, 0, 1000)
		addAll(t, f, slices.Repeat(items(0, 2), 10))
		loaded, err := Read(bytes.NewReader(save(t, f)))
		require.NoError(t, err)
		addRange(t, f, 1000, 3000)
		addRange(t, loaded, 1000, 3000)
		require.InDelta(t, 1, share(loaded, 0, 3000), 0)
		require.Equal(t, save(t, f), save(t, loaded))
	}
}

func TestReadRefusesAFilterThatIsNotAllThere(t *testing.T) {
	huge := state{
		Config:  Config{Capacity: 4, BucketSize: 4, MaxIterations: 1},
		buckets: slab.MaxSize / 16, tables: []tableState{{bits: 32}},
	}
	f, err := Read(forge(t, codec.Append(nil, huge.fields), make([]byte, 1000)))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Nil(t, f)

	file := save(t, mustNew(t, neverReserved))
	file[len(file)-10]++
	f, err = Read(bytes.NewReader(file))
	require.ErrorIs(t, err, filterfile.ErrDamaged)
	require.Nil(t, f)
}

func TestFromRedisBloomLoadsADump(t *testing.T) {
	fixture := dumpfixture.Load(t, "testdata/cf-grown-2.json")
	f, err := FromRedisBloom(fixture.Header(), bytes.NewReader(fixture.Data()))
	require.NoError(t, err)
	require.NotContains(t, lookUp(f, fixture.Inserted), false)

	_, err = FromRedisBloom(fixture.Header(), bytes.NewReader(fixture.Data()[1:]))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

// FuzzRead tries its input as a whole file, and as a state that has passed its checksum.
func FuzzRead(f *testing.F) {
	deep := mustNew(f, Config{Capacity: 1, Expansion: 1})
	addRange(f, deep, 0, 300)
	for _, filter := range []*Filter{deep, workedFilter(f, Config{Capacity: 8, Expansion: 2, ErrorRate: 0.1})} {
		f.Add(filter.AppendState(nil), data(filter))
		f.Add(save(f, filter), []byte{})
	}
	f.Fuzz(func(t *testing.T, record, data []byte) {
		for _, r := range []io.Reader{bytes.NewReader(record), forge(t, record, data)} {
			filter, err := Read(r)
			if err != nil {
				continue
			}
			again, err := Read(bytes.NewReader(save(t, filter)))
			require.NoError(t, err)
			require.Equal(t, lookUp(filter, items(0, 20)), lookUp(again, items(0, 20)))
		}
	})
}
