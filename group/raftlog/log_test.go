package raftlog

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/internal/codec"
)

// memoryDisk is a Disk, and a Batch that takes effect at once.
type memoryDisk map[uint64][]byte

func (d memoryDisk) SetEntry(index uint64, entry []byte) { d[index] = bytes.Clone(entry) }

func (d memoryDisk) DeleteEntry(index uint64) { delete(d, index) }

func (d memoryDisk) ReadLog(from, end uint64, visit func(uint64, []byte) error) error {
	for _, index := range slices.Sorted(maps.Keys(d)) {
		if index < from || index >= end {
			continue
		}
		if err := visit(index, d[index]); err != nil {
			return err
		}
	}
	return nil
}

func entry(index, term uint64, size int) *raftpb.Entry {
	return &raftpb.Entry{Index: &index, Term: &term, Type: new(raftpb.EntryType(index % 2)), Data: bytes.Repeat([]byte{byte(term)}, size)}
}

func load(t *testing.T, disk Disk) *Log {
	log, err := Load(disk, 0, 0, 2000)
	require.NoError(t, err)
	return log
}

func TestTheLogAgreesWithRaftsOwn(t *testing.T) {
	disk, model, rng := memoryDisk{}, raft.NewMemoryStorage(), rand.New(rand.NewPCG(1, 2))
	log, writer := load(t, disk), NewWriter(disk, 0)
	for term := range uint64(200) {
		var entries []*raftpb.Entry
		first := log.Last() + 1 - rng.Uint64N(min(4, uint64(log.Len()))+1)
		for i := range 1 + rng.Uint64N(4) {
			entries = append(entries, entry(first+i, term+1, 1+rng.IntN(300)))
		}
		require.NoError(t, model.Append(entries))
		writer.Append(entries)
		log.Append(entries)

		base := log.base
		switch rng.IntN(8) {
		case 0:
			log = load(t, disk)
			log.Compact(base)
		case 1:
			log.Compact(base + 1)
			require.NoError(t, model.Compact(base+1))
		}
		last, _ := model.LastIndex()
		require.Equal(t, last, log.Last())
		for index := log.base - min(log.base, 1); index <= last; index += 1 + rng.Uint64N(9) {
			wantTerm, wantErr := model.Term(index)
			gotTerm, err := log.Term(index)
			require.Equal(t, []any{wantTerm, wantErr}, []any{gotTerm, err})
			want, wantErr := model.Entries(index, last+1, math.MaxUint64)
			got, err := log.Entries(index, last+1, math.MaxUint64)
			require.Equal(t, wantErr, err)
			if err != nil {
				continue
			}
			got, err = Fill(disk, got)
			require.NoError(t, err)
			require.True(t, proto.Equal(&raftpb.Message{Entries: want}, &raftpb.Message{Entries: got}))
			got, err = log.Entries(index, last+1, 0)
			require.NoError(t, err)
			require.Len(t, got, 1)
		}
	}
}

func TestAPlaceholderStandsForOneEntryOnly(t *testing.T) {
	disk := memoryDisk{}
	writer := NewWriter(disk, 0)
	writer.Append([]*raftpb.Entry{entry(1, 1, 10), entry(2, 1, 20), entry(3, 1, 30)})
	placeholders, err := load(t, disk).Entries(1, 4, math.MaxUint64)
	require.NoError(t, err)
	require.Len(t, placeholders[2].GetData(), 30, "Raft's flow control counts the real size")
	require.Equal(t, raftpb.EntryConfChange, placeholders[2].GetType(), "Raft looks for changes before it campaigns")
	require.True(t, IsPlaceholder(proto.CloneOf(placeholders[0])))

	writer.Append([]*raftpb.Entry{entry(2, 2, 20)})
	_, err = Fill(disk, placeholders[:1])
	require.NoError(t, err)
	_, err = Fill(disk, placeholders[:2])
	require.ErrorIs(t, err, ErrGone, "it was replaced")
	_, err = Fill(disk, placeholders[2:])
	require.ErrorIs(t, err, ErrGone, "it was deleted")
}

func TestAGapInTheLogIsDamage(t *testing.T) {
	disk := memoryDisk{}
	NewWriter(disk, 0).Append([]*raftpb.Entry{entry(1, 1, 0), entry(2, 1, 0), entry(4, 1, 0)})
	_, err := Load(disk, 0, 0, 0)
	require.ErrorContains(t, err, "damaged: log entry 3 is missing")
}

func FuzzStoredEntry(f *testing.F) {
	f.Add(codec.Append(nil, (&storedEntry{term: 2, kind: 1, data: []byte("data")}).code))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second storedEntry
		if codec.Decode(data, first.code) == nil {
			require.NoError(t, codec.Decode(codec.Append(nil, first.code), second.code))
			require.Equal(t, first, second)
		}
	})
}
