package guard

import "slices"

// Rejecter tells without any round trip that an id has no row. A *local.Filter is one.
type Rejecter interface {
	// Rejects may say false of any id, but true only if a trusted and current filter lacks it.
	Rejects(id []byte) bool
}

// auditedShare is how many rejections there are to each that goes to weir all the same,
// because weir audits the filter only with those that it sees. docs/local.md states it.
const auditedShare = 64

// withoutRejected returns the ids that may exist. It leaves the caller's slice as it is.
func (g *Guard[K, V]) withoutRejected(ids []K) []K {
	if g.config.Local == nil {
		return ids
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id K) bool {
		return g.config.Local.Rejects([]byte(formatID(id))) && g.rejections.Add(1)%auditedShare != 0
	})
}
