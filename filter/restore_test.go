package filter

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// restoreRecords leaves the filters' bits zero.
func restoreRecords(ks *Keyspace, records ...Record) error {
	return ks.Restore(func(restore Restorer) error {
		for _, record := range records {
			if _, err := restore(record); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestARestoredKeyIsItsLastRecord(t *testing.T) {
	const keys, versions = 300, 3
	keyOf := func(i int) Key { return Key{uint8(i % 2), fmt.Sprint(i)} }
	ks, log := newMemoryKeyspace(t)
	var records []Record
	log.store = func(s *Snapshot) error {
		records = append(records, s.Records...)
		return nil
	}
	for version := range versions {
		for i := range keys {
			mustDo(t, ks, &Add{Key: keyOf(i), Settings: smallBloom, Items: numbered(version, version+1)})
		}
		require.NoError(t, ks.Freeze().Save())
	}
	restored, _ := newMemoryKeyspace(t)
	require.NoError(t, restoreRecords(restored, records...))
	require.Equal(t, ks.UsedMemory(), restored.UsedMemory())
	for i := range keys {
		require.EqualValues(t, versions, restored.catalog.find(keyOf(i)).Count())
		mustDo(t, restored, &Delete{[]Key{keyOf(i)}})
		require.Nil(t, restored.catalog.find(keyOf(i)))
	}
	require.Zero(t, restored.UsedMemory())
}
