package persist

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir/filter"
)

// fuzzRecovery replaces one of the sample's values, as if Pebble's checksums
// had missed it. Recovery must fail, or give filters that can be read.
func fuzzRecovery(f *testing.F, prefix byte, tame func(fields []byte) []byte) {
	records := sampleRecords(f)
	first := slices.IndexFunc(records, func(r storedRecord) bool { return r.key[0] == prefix })
	count := 0
	for ; first+count < len(records) && records[first+count].key[0] == prefix; count++ {
		f.Add(uint8(count), records[first+count].value[1:])
	}
	f.Fuzz(func(t *testing.T, which uint8, fields []byte) {
		changed := slices.Clone(records)
		changed[first+int(which)%count].value = append(newValue(nil), tame(fields)...)
		report, err := Check(t.Context(), Options{Dir: testDir, FS: storing(t, changed)})
		if err != nil {
			return
		}
		defer report.Keyspace.Close()
		report.Keyspace.Each(func(_ filter.View, f *filter.Filter) {
			if f.State() != filter.Loading {
				require.NoError(t, f.Lookup(items(0, 8), make([]bool, 8)))
			}
		})
	})
}

func untamed(fields []byte) []byte { return fields }

func FuzzHeader(f *testing.F) { fuzzRecovery(f, headerPrefix, untamed) }
func FuzzRecord(f *testing.F) { fuzzRecovery(f, recordPrefix, untamed) }
func FuzzPage(f *testing.F)   { fuzzRecovery(f, pagePrefix, untamed) }

func FuzzLogEntry(f *testing.F) {
	fuzzRecovery(f, logPrefix, func(fields []byte) []byte {
		entry, err := filter.DecodeEntry(fields)
		if err != nil {
			return fields
		}
		// An entry brings its own limit, and may rightly take all of it.
		entry.MemoryLimit = min(max(entry.MemoryLimit, 0), 16<<20)
		return entry.Append(nil)
	})
}

// FuzzBackup gives the reader raw bytes, and then the same as records with valid checksums.
func FuzzBackup(f *testing.F) {
	f.Add(sampleFile(f, "backup.weir"))
	f.Add(append(binary.BigEndian.AppendUint64([]byte{logPrefix}, 1), "|\x01entry"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var framed backupWriter
		framed.start()
		for parts := bytes.Split(data, []byte("|")); len(parts) > 1; parts = parts[2:] {
			framed.record(parts[0], parts[1])
		}
		framed.end()
		for _, backup := range [][]byte{data, framed.Bytes()} {
			r, err := newBackupReader(bytes.NewReader(backup))
			if err != nil {
				continue
			}
			var again backupWriter
			again.start()
			err = r.each(func(key, value []byte) error {
				again.record(key, value)
				return nil
			})
			again.end()
			if err == nil {
				require.Equal(t, backup, again.Bytes())
			}
		}
	})
}
