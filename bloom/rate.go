package bloom

import (
	"math"

	"github.com/weir/weir/internal/slab"
)

// expectedRate is the chance that an absent item passes all of the layer's rounds.
func (l layer) expectedRate() float64 {
	rounds := float64(l.rounds)
	lines := float64(l.size()) / slab.LineSize
	return math.Pow(roundRate(int(l.probes), float64(l.items)*rounds, lines), rounds)
}

// roundRate is the chance that probes random bits of a random line are all set,
// after each of visits has set that many in a random line.
//
// Any j bits of a line are all still clear with chance
// (1 - (1 - (1-j/512)^probes) / lines)^visits. Inclusion and exclusion over the
// distinct bits probed gives the rest. With one probe this is the textbook
// formula, so it serves imported layers too.
func roundRate(probes int, visits, lines float64) (rate float64) {
	if visits == 0 {
		return 0
	}
	distinct := distinctBits(probes)
	for j := 1; j <= probes; j++ {
		hit := 1 - math.Pow(1-float64(j)/lineBits, float64(probes))
		anySet := -math.Expm1(visits * math.Log1p(-hit/lines))
		subsets, ways := 0.0, 1.0 // ways is d choose j
		for d := j; d <= probes; d++ {
			subsets += distinct[d] * ways
			ways *= float64(d+1) / float64(d+1-j)
		}
		rate += float64(j%2*2-1) * subsets * anySet
	}
	return min(max(rate, 0), 1)
}

// distinctBits gives the chance, for each d, that probes land on d different bits.
func distinctBits(probes int) [maxProbes + 1]float64 {
	chance := [maxProbes + 1]float64{1: 1}
	for range probes - 1 {
		for d := probes; d > 0; d-- {
			chance[d] = (chance[d]*float64(d) + chance[d-1]*float64(lineBits-d+1)) / lineBits
		}
	}
	return chance
}
