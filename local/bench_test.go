package local

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func BenchmarkLookups(b *testing.B) {
	w := start(b)
	w.do("BF.RESERVE", "k", 0.01, 1_000_000)
	present, absent := items(0, 1000), items(1000, 2000)
	w.send(present, "BF.MADD", "k")
	f, ctx, found := w.open("k"), b.Context(), make([]bool, 1000)
	for name, list := range map[string][][]byte{"present": present, "absent": absent} {
		b.Run("one/"+name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				if _, err := f.Contains(ctx, list[i%1000]); err != nil {
					b.Fatal(err)
				}
			}
		})
		b.Run("1000/"+name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, f.ContainsAll(ctx, list, found))
			}
		})
	}
}
