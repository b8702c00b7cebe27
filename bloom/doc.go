// Package bloom is a Bloom filter that grows, and that keeps its error rate at
// every size.
//
// An item that was added is always found. One that was not is found with at
// most the probability in [Config.ErrorRate], however far the filter has grown.
//
// An item's bits lie in a few cache lines, one at a rate of 1%, and the calls
// that take many items wait for memory once a batch instead of once an item.
// Prefer [Filter.ContainsAll] and [Filter.AddAll] wherever items come in groups.
//
// Any number of goroutines may read a filter at once. Adding and releasing need
// it to themselves. The same calls give the same bytes and answers on every
// processor, however the items are split into batches.
//
// [FromRedisBloom] makes a filter that reads, adds and grows as RedisBloom does.
package bloom
