package fold

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWordsAgreeWithSingleCharacters(t *testing.T) {
	const neighbours = "sSaAeEyY[\x00\xff"
	for size := wordSize; size <= 3*wordSize+1; size++ {
		item, key := bytes.Repeat([]byte("K"), size), make([]byte, size)
		require.True(t, replaceWords(key, item))
		for at := 1; at < size; at++ {
			for c := range 256 {
				for _, neighbour := range []byte(neighbours) {
					for _, pair := range [][2]byte{{byte(c), neighbour}, {neighbour, byte(c)}} {
						copy(item[at-1:], pair[:])
						if replaceWords(key, item) && !bytes.Equal(key, appendReplaced(nil, item)) {
							t.Fatalf("%q became %q", item, key)
						}
					}
				}
			}
			copy(item[at-1:], "KK")
		}
	}
}

func TestABatchListsTheItemsThatMatchAnything(t *testing.T) {
	var batch Batch
	batch.Keys([][]byte{[]byte("😀"), []byte("ordinary id"), []byte("é"), []byte("a long one \uFFFD")})
	require.Equal(t, []int{0, 3}, batch.MatchingAnything())
	batch.Keys([][]byte{[]byte("plain")})
	require.Empty(t, batch.MatchingAnything())
}
