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

func sumAll(hashes []Hash, items [][]byte) {
	if len(items) < lanes || !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512BW || !cpu.X86.HasAVX512DQ || !cpu.X86.HasAVX512VL {
		sumEach(hashes, items)
		return
	}
	for next := 0; next < len(items); {
		// The last group overlaps the one before it rather than run short.
		next = min(next, len(items)-lanes)
		done := sumGroupsAVX512(hashes[next:], items[next:min(next+maxRun, len(items))], maxLaneLength)
		if done == 0 {
			done = lanes
			sumEach(hashes[next:], items[next:next+lanes])
		}
		next += done
	}
}

// sumGroupsAVX512 hashes whole groups of eight items, up to the first that has
// one longer than longest, and returns the number of items hashed.
//
//go:noescape
func sumGroupsAVX512(hashes []Hash, items [][]byte, longest int) (done int)

func sumEach(hashes []Hash, items [][]byte) {
	if !cpu.X86.HasBMI2 {
		sumEachGo(hashes, items)
		return
	}
	for next := 0; next < len(items); next += maxRun {
		sumEachBMI2(hashes[next:], items[next:min(next+maxRun, len(items))])
	}
}

// sumEachBMI2 is sumEachGo in about half the instructions.
//
//go:noescape
func sumEachBMI2(hashes []Hash, items [][]byte)
