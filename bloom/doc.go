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
// A filter is a stack of layers, each an array of cache lines. Adds go to the
// newest layer, and lookups try them all. An item takes one or more rounds in a
// layer. Each round picks a line, and sets or tests a few bits, its probes, there:
//
//	layer 1   [ line | line | line | line ]   newest
//	              ^round 0      ^round 1
//	layer 0   [ line | line ]                 full
//
// Any number of goroutines may read a filter at once, but an add needs
// it to itself. The same calls give the same bytes and answers on every
// processor, however the items are split into batches.
//
// [Filter.WriteTo] saves a filter, and [Read] loads it. [FromRedisBloom] loads one
// that RedisBloom dumped.
package bloom
