package group

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/codec"
)

type coded interface{ code(*codec.Codec) }

func blanks() []coded {
	return []coded{new(state), new(change), new(proposal), new(selfRecord), new(readRequest)}
}

func FuzzRecords(f *testing.F) {
	node := profile{ID: 7, Address: "host:1", Sidecar: true, MaxMemory: 1 << 30}
	for _, record := range []coded{
		&state{index: 5, term: 2, members: []member{{profile: node, votes: true, last: serial{1, 2}}}, removed: []uint64{9}},
		&change{action: removeMember, profile: node},
		&proposal{member: 7, serial: serial{1, 3}, time: 1e12, essential: true, entries: [][]byte{{1, 2}, {}}},
		&selfRecord{identity: identity{1, 2, true, 3}, term: 4, vote: 5, commit: 6},
		&readRequest{serial{1, 2}, DefaultLease, MinLease},
		&state{index: 5, level: groupLevel{"v2", 2}, lease: DefaultLease},
		&change{action: raiseLevel, level: groupLevel{"v2", 2}},
		&change{action: setLease, lease: DefaultLease},
	} {
		kind := slices.IndexFunc(blanks(), func(blank coded) bool { return reflect.TypeOf(blank) == reflect.TypeOf(record) })
		f.Add(uint8(kind), codec.Append(nil, record.code))
	}
	f.Fuzz(func(t *testing.T, kind uint8, data []byte) {
		first, second := blanks()[int(kind)%len(blanks())], blanks()[int(kind)%len(blanks())]
		if codec.Decode(data, first.code) == nil {
			require.NoError(t, codec.Decode(codec.Append(nil, first.code), second.code))
			require.Equal(t, codec.Append(nil, first.code), codec.Append(nil, second.code))
		}
	})
}
