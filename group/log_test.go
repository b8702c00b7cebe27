package group

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/testing/crashfs"
	"github.com/weir/weir/persist"
)

func newScribe(t *testing.T) *scribe {
	store, err := persist.Open(persist.Options{Dir: "data", FS: crashfs.New()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	g := New(Config{})
	g.halt(persist.ErrClosed)
	g.disk, err = store.RecoverMember(t.Context(), filter.New(store, 0, time.Now))
	require.NoError(t, err)
	g.log, err = loadLog(g.disk, &g.state)
	require.NoError(t, err)
	return &scribe{Group: g, batch: g.disk.NewBatch()}
}

func TestTheLogAgreesWithRaftsOwn(t *testing.T) {
	s, model, rng := newScribe(t), raft.NewMemoryStorage(), rand.New(rand.NewPCG(1, 2))
	for term := range uint64(200) {
		var entries []*raftpb.Entry
		first := s.last + 1 - rng.Uint64N(min(4, s.last-s.log.base)+1)
		for i := range 1 + rng.Uint64N(4) {
			entries = append(entries, &raftpb.Entry{
				Index: new(first + i), Term: new(term + 1), Type: new(raftpb.EntryType(i % 2)), Data: make([]byte, 1+rng.IntN(300)),
			})
		}
		require.NoError(t, model.Append(entries))
		require.NoError(t, s.add(diskJob{write: &raftpb.Message{Entries: entries}}))
		s.finish()

		var err error
		switch base := s.log.base; rng.IntN(8) {
		case 0:
			s.log, err = loadLog(s.disk, new(state))
			require.NoError(t, err)
			s.log.cut(base)
		case 1:
			s.log.cut(base + 1)
			require.NoError(t, model.Compact(base+1))
		}
		last, _ := model.LastIndex()
		require.Equal(t, last, s.log.last())
		for index := s.log.base - min(s.log.base, 1); index <= last; index += 1 + rng.Uint64N(9) {
			wantTerm, wantErr := model.Term(index)
			gotTerm, err := s.log.Term(index)
			require.Equal(t, []any{wantTerm, wantErr}, []any{gotTerm, err})
			want, wantErr := model.Entries(index, last+1, math.MaxUint64)
			got, err := s.log.Entries(index, last+1, math.MaxUint64)
			require.Equal(t, wantErr, err)
			require.True(t, proto.Equal(&raftpb.Message{Entries: want}, &raftpb.Message{Entries: got}))
			if got, err = s.log.Entries(index, last+1, 0); err == nil {
				require.Len(t, got, 1)
			}
		}
	}
}

func TestAGapInTheLogIsDamage(t *testing.T) {
	s := newScribe(t)
	for _, index := range []uint64{1, 2, 4} {
		s.storeEntry(&raftpb.Entry{Index: &index})
	}
	s.batch.Commit()
	_, err := loadLog(s.disk, new(state))
	require.ErrorContains(t, err, "damaged: log entry 3 is missing")
}
