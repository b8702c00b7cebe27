//go:build !purego

package resp

// markBytes is markBytesGo in SSE2, which every amd64 processor has.
//
//go:noescape
func markBytes(marks []uint64, data []byte, wanted byte)
