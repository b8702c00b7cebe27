// Package sharing is what a server and the clients that read its memory agree on.
//
// A client gets a [Description] of a key, and read-only files: one of [Header]s, and one for each of the
// filter's slabs. Every "absent" that it reads from the slabs is checked against the key's header:
//
//	server                                 client
//	Writes++ (odd), unless bits are        read CurrentUntil, and then Writes
//	  only being set                       probe the slabs
//	change the filter                      "absent" stands if Writes is even and unchanged, Generation
//	Generation++, if the Description         is the Description's, and CurrentUntil has not passed
//	  no longer fits
//	Writes++ (even)
//	acknowledge
//
// CurrentUntil is read first. Otherwise a copy that was behind at the probe could catch up and be renewed before the check.
package sharing

import (
	"runtime"
	"sync/atomic"
	"unsafe"
)

// MaxKeys is the number of headers, and HeadersSize the size of their file.
const (
	MaxKeys     = 4096
	HeadersSize = MaxKeys * int(unsafe.Sizeof(Header{}))
)

// Header is one cache line that tells how far a key's slabs can be believed. Its times are of package clock.
// Its counters never go back, even when it passes to another key.
type Header struct {
	// Generation is never 0 in a Description, so a header of zeros vouches for nothing.
	Generation atomic.Uint64
	Writes     atomic.Uint64
	// Until CurrentUntil, every add is in the slabs, or has changed Generation, before it is acknowledged.
	CurrentUntil atomic.Int64
	// ServedUntil passes only if the server has died or paused, or no longer shares the key.
	ServedUntil atomic.Int64
	// Trusted means that the filter is known to hold every id that exists.
	Trusted atomic.Bool
	// Alone means that only the next server on this host can outdate the copy. That server waits
	// through a suspend as well, so CurrentUntil may be compared with a clock.Awake.
	Alone atomic.Bool
	_     [24]byte
}

// Headers views the mapping of their file.
func Headers(mapping []byte) *[MaxKeys]Header {
	return (*[MaxKeys]Header)(unsafe.Pointer(unsafe.SliceData(mapping[:HeadersSize])))
}

// Fence keeps the processor from moving a plain read or write of the slabs past an atomic
// one of the header. On amd64 it never does. Elsewhere, an atomic store and then a load stop it.
func Fence() {
	if runtime.GOARCH != "amd64" {
		var word atomic.Uint32
		word.Store(0)
		word.Load()
	}
}
