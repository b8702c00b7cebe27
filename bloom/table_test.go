//go:build table

package bloom

import (
	"fmt"
	"testing"
)

// TestAccuracyTable prints the table of docs/bloom.md.
func TestAccuracyTable(t *testing.T) {
	fmt.Println("| asked | capacity | expansion | items | layers | rounds x probes | bits an item | RedisBloom's | measured |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|")
	for _, row := range []struct {
		config Config
		items  uint64
	}{
		{Config{1e6, 1e-2, 2, 0}, 1e6}, {Config{1e6, 1e-3, 2, 0}, 1e6}, {Config{1e6, 1e-4, 2, 0}, 1e6},
		{Config{1e6, 1e-5, 2, 0}, 1e6}, {Config{1e6, 1e-6, 2, 0}, 1e6}, {Config{1e6, 1e-2, 0, 0}, 1e6},
		{Config{100, 1e-2, 2, 0}, 100}, {Config{100, 1e-7, 2, 0}, 100},
		{Config{100, 1e-2, 2, 0}, 1_638_300}, {Config{1000, 1e-2, 1, 0}, 200_000},
	} {
		c := row.config
		f, peer := filled(t, c, row.items), ""
		if c.Expansion > 0 && len(f.layers()) == 1 {
			peer = fmt.Sprintf("%.2f", redisBloomBits(c.ErrorRate))
		}
		fmt.Printf("| %.0e | %d | %d | %d | %d | %d x %d | %.2f | %s | %.1e |\n",
			c.ErrorRate, c.Capacity, c.Expansion, row.items, len(f.layers()), f.newest().rounds, f.newest().probes,
			8*float64(f.Size())/float64(row.items), peer, probedRate(f, uint64(max(2e6, 200/c.ErrorRate))))
	}
}
