package bloom

import "github.com/weir/weir/internal/prefetch"

const (
	// batchSize is enough items to hide a trip to memory, and few enough that
	// their lines stay in the first-level cache.
	batchSize = 128
	// Fewer items than this do not repay setting up a batch.
	minBatch = 3
)

// batch is the working space for up to batchSize items, and lives on the stack.
// A list is item numbers in ascending order.
type batch struct {
	hashes [batchSize]Hash
	// Where the current round tests each entry of the list that was aimed.
	places [batchSize]uint64
	seeds  [batchSize]uint32

	unfound, passing [batchSize]uint8
}

var everyItem = func() (list [batchSize]uint8) {
	for i := range list {
		list[i] = uint8(i)
	}
	return list
}()

func (b *batch) prefetch(bytes []byte, count int) { prefetch.Lines(bytes, b.places[:count]) }

// search sets found[i] for each item, and lists those that none of layers holds.
func (f *Filter) search(b *batch, layers []layer, found []bool) []uint8 {
	clear(found)
	b.unfound = everyItem
	list := b.unfound[:len(found)]
	// The newest layers are the largest, so they shorten the list soonest.
	for i := len(layers) - 1; i >= 0 && len(list) > 0; i-- {
		list = f.searchLayer(b, &layers[i], list, found)
	}
	return list
}

// searchLayer marks the listed items that l holds as found, and takes them off
// the list. Most absent items fail the first round, and cost no other.
func (f *Filter) searchLayer(b *batch, l *layer, list []uint8, found []bool) []uint8 {
	passing := b.passing[:copy(b.passing[:], list)]
	for round := range l.rounds {
		f.aim(b, l, round, passing)
		passing = f.sift(b, l, passing)
		if len(passing) == 0 {
			return list
		}
	}
	for _, i := range passing {
		found[i] = true
	}
	kept := 0
	for _, i := range list {
		list[kept] = i
		kept += oneIf(!found[i])
	}
	return list[:kept]
}

// oneIf compiles to no branch.
func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}
