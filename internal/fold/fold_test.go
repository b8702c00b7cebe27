package fold

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func key(item string) string { return string(Append(nil, []byte(item))) }

// Filters on disk hold the hashes of keys. If this test fails, they would reject rows that exist.
func TestKeysNeverChange(t *testing.T) {
	sum := sha256.New()
	for r := range rune(utf8.MaxRune + 1) {
		sum.Write(Append(nil, []byte(string(r)+"\n")))
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, alphabet := range [][]string{strings.Split("a e s E 0 - { } ß æ \xff \x00 \u00a0", " "), strings.Split("0123456789bcdef-", "")} {
		for range 20_000 {
			var item []byte
			for range rng.Uint64() % 40 {
				item = append(item, alphabet[rng.Uint64()%uint64(len(alphabet))]...)
			}
			sum.Write(append(Append(nil, item), '\n'))
		}
	}
	assert.Equal(t, "683bb67921477a76e229fbe357401fdafd64ed1bde5b346d87fd8979f5e68daf", fmt.Sprintf("%x", sum.Sum(nil)))
}

func TestASCIIAgreesWithTheTable(t *testing.T) {
	require.Len(t, ascii, utf8.RuneSelf)
	for c := range rune(utf8.RuneSelf) {
		want, changes := replacements()[c]
		if !changes {
			want = string(c)
		}
		assert.Equal(t, want, strings.Trim(ascii[c:c+1], "\x00"), "%q", c)
	}
}

func TestSpellingsFoldAlike(t *testing.T) {
	for _, spellings := range [][]string{
		{"user7", "User7", "USER7  ", "üsér7", "u\u0308ser7", "ｕｓｅｒ７", "us\u00ader7\u00a0\x00 ", "𝐮ser7"},
		{"straße", "STRASSE", "strase", "STRAẞE"},
		{"Æsir", "aesir", "äsir"},
		{"Müller", "muller", "myller"},
		{"ΟΔΟΣ", "οδός", "οδοσ"},
		{"がっこう", "カツコウ", "ｶﾞｯｺｳ"},
		{"İstanbul", "ıstanbul", "i\u0307stanbul"},
		{"0b1c2d3e-4f50-6172-8394-b5c6d7e8f901", "0B1C2D3E4F5061728394B5C6D7E8F901", "{0b1c-2d3e-4f50-6172-8394-b5c6-d7e8-f901}"},
		{"aeeeeeea-eeee-eeee-eeee-eeeeeeeeeeee", "{AEEEEEEAEEEEEEEEEEEEEEEEEEEEEEEE}"},
		{"", "  ", "\u200b"},
	} {
		for _, spelling := range spellings {
			assert.Equal(t, key(spellings[0]), key(spelling), spelling)
		}
	}
}

func TestOrdinaryIDsStayApart(t *testing.T) {
	seen := map[string]string{}
	note := func(item string) {
		if other, taken := seen[key(item)]; taken && other != item {
			require.Failf(t, "two ids have one key", "%q and %q", other, item)
		}
		seen[key(item)] = item
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 20_000 {
		for _, format := range []string{"%d", "-%d", " %d", "0%d", "user%d", "user.%d@example.com", "user%d@example.com", "заказ%d", "注文%d", "\xff%d", "\xfe%d"} {
			note(fmt.Sprintf(format, i))
		}
		note(fmt.Sprintf("%d-%d", i/200, i%200))
		note(fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", rng.Uint32(), rng.IntN(1<<16), rng.IntN(1<<16), rng.IntN(1<<16), rng.Int64N(1<<48)))
	}
}

func TestMatchesAnything(t *testing.T) {
	for item, want := range map[string]bool{"user7": false, "注文ｕ": false, "\xf0\xff\xef": false, "x😀": true, "x\ufffdx": true} {
		assert.Equal(t, want, MatchesAnything([]byte(item)), item)
	}
}

func TestBatchDoesNotAllocate(t *testing.T) {
	var batch Batch
	items := [][]byte{[]byte("User7 "), []byte("{0B1C2D3E4F5061728394B5C6D7E8F901}"), []byte("Straße")}
	assert.Equal(t, [][]byte{[]byte("user7"), []byte("0b1c2d3e4f5061728394b5c6d7e8f901"), []byte("strase")}, batch.Keys(items))
	assert.Zero(t, testing.AllocsPerRun(10, func() { batch.Keys(items) }))
}

func TestABatchListsTheItemsThatMatchAnything(t *testing.T) {
	var batch Batch
	batch.Keys([][]byte{[]byte("😀"), []byte("ordinary id"), []byte("é"), []byte("a long one \uFFFD")})
	require.Equal(t, []int{0, 3}, batch.MatchingAnything())
	batch.Keys([][]byte{[]byte("plain")})
	require.Empty(t, batch.MatchingAnything())
}

func FuzzAppend(f *testing.F) {
	f.Add("Straße ", "a")
	f.Add("e-{0}\xc3", " ")
	f.Fuzz(func(t *testing.T, item, before string) {
		assert.Equal(t, before+key(item), string(Append([]byte(before), []byte(item))), "what dst holds makes no difference")
		assert.Equal(t, key(item), key(item+" "))
		if utf8.ValidString(item) {
			assert.Equal(t, key(item), key(key(item)))
		}
	})
}
