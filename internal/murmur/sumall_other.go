//go:build !amd64 || purego

package murmur

func sumAll(hashes []Hash, items [][]byte) { sumEachGo(hashes, items) }
