package persist

import (
	"unsafe"

	"github.com/weir/weir/filter"
)

// prefetch lets the single adds of many connections wait for memory together, as the items of one entry do.
func prefetch(keyspace *filter.Keyspace, batch []*request) {
	var buffer [filter.MaxProbes]filter.Probe
	probes, db := buffer[:0], uint8(0)
	for _, r := range batch {
		if add := singleAdd(r.entry); add != nil && (len(probes) == 0 || add.Key.DB == db) {
			name := unsafe.Slice(unsafe.StringData(add.Key.Name), len(add.Key.Name)) // a conversion would allocate
			probes, db = append(probes, filter.Probe{Name: name, Item: add.Items[0]}), add.Key.DB
		}
	}
	if len(probes) > 1 {
		keyspace.Read(func(v filter.View) { v.Prefetch(db, probes) })
	}
}

func singleAdd(entry *filter.Entry) *filter.Add {
	if len(entry.Mutations) == 1 {
		if add, ok := entry.Mutations[0].(*filter.Add); ok && len(add.Items) == 1 {
			return add
		}
	}
	return nil
}
