//go:build !purego

package murmur

import "golang.org/x/sys/cpu"

const (
	lanes = 8
	// A group takes as long as its longest item, so long ones go one at a time.
	maxLaneLength = 512
	// Assembly cannot be preempted, so a call to it is kept short.
	maxRun = 32 * lanes
)

func sumAll(hashes []Hash, items [][]byte, bytes []byte, offsets []uint64) (fetched int) {
	if !cpu.X86.HasBMI2 {
		sumEachGo(hashes, items)
		return 0
	}
	vectors := cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512VL
	for next := 0; next < len(items); {
		run := items[next:min(next+maxRun, len(items))]
		if vectors && len(run) >= lanes {
			if done := sumGroupsAVX512(hashes[next:], run, bytes, offsets[min(next, len(offsets)):], maxLaneLength); done > 0 {
				next += done
				continue
			}
			run = run[:lanes]
		}
		sumEachBMI2(hashes[next:], run, bytes, offsets[min(next, len(offsets)):])
		next += len(run)
	}
	return len(items)
}

// sumGroupsAVX512 hashes whole groups of eight items, up to the first that has one
// longer than longest, and returns the number of items hashed. It fetches as many lines.
//
//go:noescape
func sumGroupsAVX512(hashes []Hash, items [][]byte, bytes []byte, offsets []uint64, longest int) (done int)

// sumEachBMI2 is sumEachGo in fewer instructions. It fetches a line with each item.
//
//go:noescape
func sumEachBMI2(hashes []Hash, items [][]byte, bytes []byte, offsets []uint64)
