//go:build !amd64 || purego

package cuckoo

func (p plain[S]) fetch(b *batch, multiplier uint64, hashes []Hash) {
	p.fetchPortable(b, multiplier, hashes)
}

func (p plain[S]) probe(b *batch, found []bool) { p.probePortable(b, found) }
