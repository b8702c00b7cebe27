package filter

import (
	"math"
	"unsafe"
)

// A Filter keeps its key in 11 bytes, where a Key takes 24. Its nameData points to
// nameSize bytes or, if that is longName, to a string.
const longName = math.MaxUint16

func (f *Filter) setKey(key Key) {
	f.db, f.nameSize = key.DB, uint16(min(len(key.Name), longName))
	f.nameData = unsafe.Pointer(unsafe.StringData(key.Name))
	if f.nameSize == longName {
		f.nameData = unsafe.Pointer(new(key.Name))
	}
}

func (f *Filter) name() string {
	if f.nameSize == longName {
		return *(*string)(f.nameData)
	}
	return unsafe.String((*byte)(f.nameData), f.nameSize)
}

// Key is the filter's name.
func (f *Filter) Key() Key { return Key{f.db, f.name()} }
