//go:build !linux

package persist

func uncache(uintptr) {}
