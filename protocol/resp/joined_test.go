package resp

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func joinedItems(j Joined, atOnce int) (items []string) {
	for room := make([][]byte, atOnce); j.Len() > 0; {
		for _, item := range j.Read(room) {
			items = append(items, string(item))
		}
	}
	return items
}

func TestSplit(t *testing.T) {
	for _, test := range []struct {
		data, separator string
		items           []string
	}{
		{"", ",", nil},
		{"", "", nil},
		{"", ",", []string{""}},
		{"", "", []string{""}},
		{",a,,", ",", []string{"", "a", "", ""}},
		{"a,bc", "", []string{"a,", "bc"}},
		{"a\r\r\n\nb", "\r\n", []string{"a\r", "\nb"}},
		{"a::::b:c", "::", []string{"a", "", "b:c"}},
	} {
		j, err := Split([]byte(test.data), []byte(test.separator), len(test.items))
		require.NoError(t, err, test)
		assert.Equal(t, test.items, joinedItems(j, 3), test)
	}
}

func TestSplitRefuses(t *testing.T) {
	for _, test := range []struct {
		data, separator string
		count           int
	}{
		{"a,b", ",", 1}, {"a,b", ",", 3}, {"a", ",", 0}, {"", ",", -1}, {"a", ",", math.MaxInt},
		{"abc", "", 2}, {"a", "", 0}, {"ab", "", -1}, {"", "", 2}, {"", "", math.MaxInt},
		{"a:::b", "::", 2}, {"xababay", "aba", 2},
	} {
		_, err := Split([]byte(test.data), []byte(test.separator), test.count)
		assert.Error(t, err, test)
	}
}

func TestSplitGivesBackWhatWasJoinedOrFails(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 3000 {
		separator := []string{",", "\x00", "\xff", "a", "aa", "ab", "aba", ", "}[round%8]
		items := make([]string, 1+random.IntN([]int{3, 700}[round/8%2]))
		for i := range items {
			for range random.IntN([]int{4, 30, 90}[round%3]) {
				items[i] += "ab\x80\x01-\x7f"[random.IntN(6):][:1]
			}
		}
		j, err := Split([]byte(strings.Join(items, separator)), []byte(separator), len(items))
		if separator[0] != 'a' || err == nil {
			require.NoError(t, err)
			require.True(t, slices.Equal(items, joinedItems(j, 1+random.IntN(300))), round)
		}
	}
}

func FuzzSplit(f *testing.F) {
	f.Add([]byte("a,bc,,d"), []byte(","), 4, uint8(2))
	f.Add(bytes.Repeat([]byte("1042\n"), 500), []byte("\n"), 501, uint8(200))
	f.Add([]byte("a:::b"), []byte("::"), 2, uint8(0))
	f.Add([]byte("abcdef"), []byte(""), 3, uint8(1))
	f.Fuzz(func(t *testing.T, data, separator []byte, count int, atOnce uint8) {
		for _, count := range []int{count, bytes.Count(data, separator) + 1} {
			j, err := Split(data, separator, count)
			if err != nil {
				continue
			}
			items := joinedItems(j, 1+int(atOnce))
			require.Len(t, items, count)
			require.Equal(t, string(data), strings.Join(items, string(separator)))
			for _, item := range items {
				if len(separator) == 0 {
					require.Len(t, item, len(items[0]))
				} else {
					require.NotContains(t, item, string(separator))
				}
			}
		}
		want, got := make([]uint64, len(data)/markedBytes), make([]uint64, len(data)/markedBytes)
		markBytesGo(want, data, atOnce)
		markBytes(got, data, atOnce)
		require.Equal(t, want, got)
	})
}

func TestMarksOfEveryByte(t *testing.T) {
	data := make([]byte, 4096)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, mark := range []func([]uint64, []byte, byte){markBytes, markBytesGo} {
		for wanted := range 256 {
			var want, got [4096 / markedBytes]uint64
			for i, b := range data {
				if int(b) == wanted {
					want[i/markedBytes] |= 1 << (i % markedBytes)
				}
			}
			mark(got[:], data, byte(wanted))
			require.Equal(t, want, got)
		}
	}
}
