// Package prefetch asks the processor to load cache lines ahead of their use,
// so that a batch of lookups waits for memory once instead of once an item.
package prefetch
