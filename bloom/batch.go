package bloom

import "github.com/weir/weir/internal/prefetch"

const (
	// batchSize is enough items to hide a trip to memory, and few enough that
	// their lines stay in the first-level cache.
	batchSize = 128
	// Fewer items than this do not repay setting up a batch.
	minBatch = 3
	// A layer above farSize is mostly outside the caches, so its lookups hash
	// fetchLag items at a time, while the lines of those before are on their way.
	farSize  = 16 << 20
	fetchLag = 24
)

// batch is the working space for up to batchSize items, and lives on the stack.
// A list is item numbers in ascending order.
type batch struct {
	hashes [batchSize]Hash
	// Where the current round tests each entry of the list that was aimed.
	places [batchSize]uint64
	seeds  [batchSize]uint32
	// aimed means that the next round has been aimed at ahead of its turn.
	aimed bool
	// ahead are the hashes of the next batch of adds, whose lines may be loaded while this one's bits are set.
	ahead []Hash

	unfound, passing [batchSize]uint8
}

var everyItem = func() (list [batchSize]uint8) {
	for i := range list {
		list[i] = uint8(i)
	}
	return list
}()

func (b *batch) prefetch(bytes []byte, count int) { prefetch.Lines(bytes, b.places[:count]) }

// search sets found[i] to whether any of layers holds item i. It returns a list that has at least the others.
func (f *Filter) search(b *batch, layers []layer, found []bool) []uint8 {
	clear(found)
	b.unfound = everyItem
	list := b.unfound[:len(found)]
	// The newest layers are the largest, so they shorten the list soonest.
	small := f.screenable(layers)
	for i := len(layers) - 1; i >= small && len(list) > 0; i-- {
		held := f.searchLayer(b, &layers[i], list, found)
		if held > 0 && i > 0 {
			list = withoutFound(list, found)
		}
	}
	if small > 0 {
		f.screen(b, layers[:small], list, found)
	}
	return list
}

// searchLayer marks the listed items that l holds as found, and counts them.
// Most absent items fail the first round, and cost no other.
func (f *Filter) searchLayer(b *batch, l *layer, list []uint8, found []bool) (held int) {
	passing := b.passing[:copy(b.passing[:], list)]
	for round := uint16(0); round < l.rounds && len(passing) > 0; round++ {
		if !b.aimed {
			f.aim(b, l, round, passing)
		}
		b.aimed = false
		passing = f.sift(b, l, passing)
	}
	for _, i := range passing {
		found[i] = true
	}
	return len(passing)
}

// withoutFound takes the items that have been found off a list, in place.
func withoutFound(list []uint8, found []bool) []uint8 {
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
