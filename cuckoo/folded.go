package cuckoo

import (
	"io"

	"github.com/weir/weir/internal/filterfile"
)

// ErrFolded means that [Read] was given the file of a [Folded] filter.
var ErrFolded = filterfile.ErrFolded

// Folded is a server's filter that ignores letter case, accents and trailing
// spaces, as FOLD asks. It only answers lookups, from any number of goroutines.
type Folded struct {
	filter  Filter
	folding filterfile.Folding
}

// ReadFolded is [Read] for the file that "weir export" makes of such a filter.
func ReadFolded(r io.Reader) (*Folded, error) {
	f := new(Folded)
	folding, err := filterfile.ReadFolded(r, filterfile.Cuckoo, f.filter.read)
	if err != nil {
		return nil, err
	}
	f.folding = folding
	return f, nil
}

// Contains reports whether item may have been added, in any spelling. False is certain.
func (f *Folded) Contains(item []byte) bool { return f.folding.Contains(item, f.filter.Contains) }
