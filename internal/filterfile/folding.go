package filterfile

import (
	"errors"
	"io"

	"github.com/weir/weir/internal/fold"
)

// ErrFolded means that a file's filter would miss its items if they were looked up as they are spelt.
var ErrFolded = errors.New("the filter ignores letter case and accents, so it must be opened with ReadFolded")

var errNotFolded = errors.New("the filter does not fold, so it must be opened with Read")

// Folding says whether a filter holds its items' keys, as package fold makes them, in place of the items.
type Folding struct {
	On bool
	// HasUnfolded means that it also holds items as they were spelt. HasShared matters only to a server's deletes.
	HasUnfolded, HasShared bool
}

// Contains answers as the server does for a filter that folds. Holds looks up one spelling.
func (f Folding) Contains(item []byte, holds func([]byte) bool) bool {
	return holds(fold.Append(nil, item)) || fold.MatchesAnything(item) || f.HasUnfolded && holds(item)
}

// ReadFolded is [Read] for a filter that folds.
func ReadFolded(r io.Reader, magic Magic, load func(state []byte, data io.Reader) error) (folding Folding, err error) {
	err = ReadAny(r, []Magic{magic}, func(d Description, data io.Reader) error {
		folding = d.Folding
		if !folding.On {
			return errNotFolded
		}
		return load(d.State, data)
	})
	return folding, err
}
