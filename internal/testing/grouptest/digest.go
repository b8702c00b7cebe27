package grouptest

import (
	"crypto/sha256"
	"fmt"

	"github.com/weir/weir/filter"
)

// Digest describes every filter by its bytes and all else that must be the same on each member.
func Digest(keyspace *filter.Keyspace) map[filter.Key]string {
	digests := map[filter.Key]string{}
	keyspace.Each(func(v filter.View, f *filter.Filter) {
		sum := sha256.New()
		sum.Write(f.DumpHeader())
		for offset := uint64(0); offset < f.DumpSize(); offset += uint64(len(f.DumpBytes(offset))) {
			sum.Write(f.DumpBytes(offset))
		}
		rebuilt, _ := f.Rebuilt()
		claim, _ := f.Claim()
		digests[f.Key()] = fmt.Sprintf("%x %v items=%d trusted=%v deadline=%d memory=%d rebuilt=%v claim=%v revision=%v index=%d used=%d", sum.Sum(nil),
			f.State(), f.Count(), f.Trusted(), f.Deadline(), f.Memory(), rebuilt, claim, v.Revision(f), v.Index(), v.UsedMemory())
	})
	return digests
}
