// Package library holds Go benchmarks of the filters with no server around them.
//
//	go test ./bench/library -run '^$' -bench 'Bloom|Cuckoo'
//	go test ./bench/library -run '^$' -bench Parallel -cpu 1,2
//
// Items have 16 bytes, half of the lookups are present, and a batch has 100 items.
// Compare ns/item, which includes making the item.
package library
