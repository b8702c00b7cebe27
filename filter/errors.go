package filter

import (
	"errors"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// ErrNewer means that an entry or a stored record uses something that this build does not know.
var ErrNewer = codec.ErrNewer

// Reasons for refusing a mutation or a lookup. Filters add their own, such as bloom.ErrFull.
var (
	ErrNotFound  = errors.New("not found")
	ErrExists    = errors.New("item exists")
	ErrWrongKind = errors.New("the key holds the other kind of filter")
	ErrNoMemory  = slab.ErrNoMemory
	ErrLoading   = errors.New("the filter is incomplete: not all chunks of its dump have been loaded")
	ErrUnbuilt   = errors.New("the filter is unbuilt: it is incomplete until a rebuild finishes")
)
