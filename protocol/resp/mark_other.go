//go:build !amd64 || purego

package resp

func markBytes(marks []uint64, data []byte, wanted byte) { markBytesGo(marks, data, wanted) }
