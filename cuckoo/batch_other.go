//go:build !amd64 || purego

package cuckoo

func fetchWords(b *batch, bytes []byte, grownBits, multiplier uint64, hashes []Hash) {
	fetchWordsGo(b, bytes, grownBits, multiplier, hashes)
}

func probeWords(b *batch, bytes []byte, found []bool) { probeWordsGo(b, bytes, found) }
