package bloom

import (
	"math"

	"github.com/weir/weir/internal/slab"
)

// A replayed log must grow a filter exactly as it grew the first time, perhaps
// on another processor. So sizing uses only operations that IEEE 754 rounds in
// one way: no Log or Exp, and float64() around a product keeps it from being
// fused with a sum.
//
// It counts in halvings: a rate of 2^-h is h halvings, and rounds add theirs up.

const (
	lineBits  = 8 * slab.LineSize
	maxProbes = 8

	// A looser layer would save next to nothing: this one takes 3 bits an item.
	maxLayerRate = 0.25
	// Below this, splitting an item over more lines saves next to nothing.
	minRoundHalvings = 4
	// From this capacity up, a layer stays within memoryAllowance of RedisBloom's size.
	largeCapacity   = 100_000
	memoryAllowance = 1.0195
)

// roundCost[k] is the bits that a round of k probes needs for each item, to
// give k halvings and to give k+1. The cost is convex, so a straight line
// between the two errs on the safe side. The figures invert roundRate.
var roundCost = [maxProbes + 1][2]float64{
	2: {2.89, 4.599},
	3: {4.349, 5.981},
	4: {5.83, 7.441},
	5: {7.34, 8.955},
	6: {8.888, 10.523},
	7: {10.483, 12.15},
	8: {12.134, 13.843},
}

// layerRate is layer i's share of a filter's rate. The first gets 3/4, as most
// filters never grow, and the shares 1/(4i(i+1)) of the rest sum to 1/4.
func layerRate(rate float64, expansion, i int) float64 {
	if expansion > 0 && i == 0 {
		rate *= 0.75
	} else if expansion > 0 {
		rate /= 4 * float64(i) * float64(i+1)
	}
	return min(rate, maxLayerRate)
}

// blockedShape sizes a layer. Each round is a cache miss, but crowding an item
// into fewer lines takes more bits, so it picks the fewest rounds that fit.
func blockedShape(capacity uint64, rate float64) (shape, error) {
	halvings := halvingsOf(rate)
	large := float64(max(capacity, largeCapacity))
	// RedisBloom gives its first layer half of the rate, where ours has 3/4.
	allowed := large * (halvings + halvingsOf(0.5/0.75)) * math.Log2E * memoryAllowance

	rounds := math.Floor(halvings/(maxProbes+1)) + 1
	probes, cost := costOf(halvings, rounds)
	for cost*padded(large, rate) > allowed && halvings/(rounds+1) >= minRoundHalvings {
		rounds++
		probes, cost = costOf(halvings, rounds)
	}
	size := math.Ceil(cost*padded(float64(capacity), rate)/lineBits) * slab.LineSize
	if size > slab.MaxSize {
		return shape{}, ErrNoMemory
	}
	return shape{geometry{capacity: capacity, rounds: uint16(rounds), probes: probes}, uint64(size)}, nil
}

// costOf returns the probes a round, and the bits an item over all rounds.
func costOf(halvings, rounds float64) (probes uint8, bits float64) {
	whole, part := math.Modf(halvings / rounds)
	ends := roundCost[int(whole)]
	return uint8(whole), rounds * (ends[0] + float64(part*(ends[1]-ends[0])))
}

// padded is how many items to size for. Chance leaves some filters fuller than
// the average, small ones most of all. And items that look present are not
// counted, so those that are set more new bits than random ones would.
func padded(items, rate float64) float64 {
	return (items + float64(3*math.Sqrt(items))) * (1 + float64(rate/2))
}

// halvingsOf is -log2(rate), rounded up to 16 binary places. Squaring a number
// doubles its logarithm, which brings up one place at a time.
func halvingsOf(rate float64) float64 {
	const places = 16
	fraction, exponent := math.Frexp(rate)
	log := exponent - 1
	for range places {
		fraction, exponent = math.Frexp(4 * fraction * fraction)
		log = 2*log + exponent - 1
	}
	return float64(float64(-log) / (1 << places))
}
