package bloom

import (
	"bytes"
	"encoding/hex"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/filterfile"
	"github.com/weir/weir/internal/slab"
)

func save(t testing.TB, f *Filter) []byte {
	var file bytes.Buffer
	written, err := f.WriteTo(&file)
	require.NoError(t, err)
	require.EqualValues(t, file.Len(), written)
	return file.Bytes()
}

// forge returns a file with any contents, and the right checksums.
func forge(t testing.TB, record, data []byte) io.Reader {
	var file bytes.Buffer
	_, err := filterfile.Write(&file, filterfile.Bloom, record, []*slab.Slab{{Bytes: data}})
	require.NoError(t, err)
	return &file
}

// Users keep these bytes, so every later version must read them.
func TestSavedBytesArePinned(t *testing.T) {
	const golden = "776569722e62660a011900000000000000017b14ae47e17a843f02010000000000000001400201010700a69f628504000000000000000000000000000000000000001000000000000000000000000000000800108000400000000040000000000000000000000000000000000000fba3810a"
	f := mustNew(t, Config{Capacity: 2, ErrorRate: 0.01, Expansion: 2, Salt: 1})
	addAll(t, f, [][]byte{[]byte("reed")})
	require.Equal(t, golden, hex.EncodeToString(save(t, f)))

	loaded, err := Read(hex.NewDecoder(bytes.NewBufferString(golden)))
	require.NoError(t, err)
	require.True(t, loaded.Contains([]byte("reed")))
}

func TestALoadedFilterCarriesOnLikeTheOriginal(t *testing.T) {
	for _, f := range []*Filter{grown(t), mustNew(t, Config{Capacity: 1, ErrorRate: 0.01, Expansion: 1}), emptyImported(t, 5, 0.01, 2)} {
		items := numbered("more:", 2000)
		addAll(t, f, items[:20])
		loaded, err := Read(bytes.NewReader(save(t, f)))
		require.NoError(t, err)
		addAll(t, f, items[20:])
		addAll(t, loaded, items[20:])
		require.NotContains(t, lookUp(t, loaded, items), false)
		require.Equal(t, save(t, f), save(t, loaded))
	}
}

func TestReadRefusesAFilterThatIsNotAllThere(t *testing.T) {
	huge := state{
		config: Config{ErrorRate: 0.01},
		shapes: []shape{{geometry{capacity: 1, rounds: 1, probes: 1}, slab.MaxSize}},
	}
	f, err := Read(forge(t, codec.Append(nil, huge.fields), make([]byte, 1000)))
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.Nil(t, f)

	file := save(t, grown(t))
	file[len(file)-10]++
	f, err = Read(bytes.NewReader(file))
	require.ErrorIs(t, err, filterfile.ErrDamaged)
	require.Nil(t, f)
}

func TestFromRedisBloomLoadsADump(t *testing.T) {
	for _, fixture := range fixtures(t) {
		f, err := FromRedisBloom(fixture.Header(), bytes.NewReader(fixture.Data()))
		require.NoError(t, err)
		require.NotContains(t, lookUp(t, f, fixture.Inserted), false)

		_, err = FromRedisBloom(fixture.Header(), bytes.NewReader(fixture.Data()[1:]))
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

// FuzzRead tries its input as a whole file, and as a state that has passed its checksum.
func FuzzRead(f *testing.F) {
	for _, filter := range []*Filter{grown(f), emptyImported(f, 5, 0.01, 2)} {
		f.Add(filter.AppendState(nil), bitsOf(filter))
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
			items := numbered("item:", 20)
			require.Equal(t, lookUp(t, filter, items), lookUp(t, again, items))
		}
	})
}
