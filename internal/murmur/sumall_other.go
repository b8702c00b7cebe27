//go:build !amd64 || purego

package murmur

import "github.com/weir/weir/internal/prefetch"

func sumAll(hashes []Hash, items [][]byte, bytes []byte, offsets []uint64) (fetched int) {
	prefetch.Lines(bytes, offsets)
	sumEachGo(hashes, items)
	return len(offsets)
}
