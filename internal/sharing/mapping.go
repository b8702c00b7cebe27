package sharing

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// HugePageSize is the alignment that a mapping needs for huge pages.
const HugePageSize = 2 << 20

// Mapping is the start of a file in memory.
type Mapping struct {
	Bytes    []byte
	reserved []byte // the address space around Bytes
}

// Map maps size bytes of a file, so that they can use its huge pages. Protection is as for mmap.
func Map(file, size, protection int) (Mapping, error) {
	alignment := os.Getpagesize()
	if size >= HugePageSize {
		alignment = HugePageSize
	}
	reserved, err := unix.Mmap(-1, 0, size+alignment, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return Mapping{}, os.NewSyscallError("mmap", err)
	}
	skip := (alignment - Skew(reserved)%alignment) % alignment
	m := Mapping{reserved[skip : skip+size : skip+size], reserved}
	if err := MapOver(m.Bytes, file, 0, protection); err != nil {
		m.Unmap()
		return Mapping{}, err
	}
	return m, nil
}

// Skew is how far memory starts into a huge page.
func Skew(memory []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(memory))) % HugePageSize)
}

// MapOver puts part of a file in the place of mapped memory. Other threads see either the one or the other.
func MapOver(memory []byte, file, offset, protection int) error {
	return mapFixed(memory, file, offset, protection, unix.MAP_SHARED)
}

func mapFixed(memory []byte, file, offset, protection, flags int) error {
	_, err := unix.MmapPtr(file, int64(offset), unsafe.Pointer(unsafe.SliceData(memory)), uintptr(len(memory)), protection, flags|unix.MAP_FIXED)
	return os.NewSyscallError("mmap", err)
}

// Blank lets go of the file, and leaves zeros for whoever is still reading Bytes.
func (m Mapping) Blank() error {
	return mapFixed(m.Bytes, -1, 0, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// Unmap ends a mapping that nobody reads any more. It does nothing to a zero Mapping.
func (m Mapping) Unmap() {
	if m.reserved != nil {
		_ = unix.Munmap(m.reserved) // It cannot fail for a whole mapping.
	}
}
