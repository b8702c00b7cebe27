package resp

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
)

// Joined reads items that a client has joined into one argument.
type Joined struct {
	rest, separator []byte
	left            int // items in rest
}

// Split checks that data is exactly count items with a separator between each
// two, or count items of one length if the separator is empty. A separator within
// an item would shift all that follow, so nothing is read from data that fails.
func Split(data, separator []byte, count int) (Joined, error) {
	switch {
	case count == 0 && len(data) == 0:
	case len(separator) == 0:
		// Repeats of the empty item are refused, so that the count is bounded by the bytes sent.
		if count <= 0 || count > max(len(data), 1) || len(data)%count != 0 {
			return Joined{}, fmt.Errorf("%d bytes are not %d items of equal length", len(data), count)
		}
	default:
		if found := bytes.Count(data, separator) + 1; found != count {
			return Joined{}, fmt.Errorf("the count is %d, but the separator makes %d items", count, found)
		}
		if isAmbiguous(data, separator) {
			return Joined{}, errors.New("an item begins or ends with a part of the separator, so the items can be split in two ways")
		}
	}
	return Joined{data, separator, count}, nil
}

// isAmbiguous reports whether cutting from the left and from the right give different
// items, as "a:::b" does for "::". No cut from the left is later than its
// counterpart from the right, so it is enough to compare their sums.
func isAmbiguous(data, separator []byte) bool {
	if bytes.IndexByte(separator[1:], separator[0]) < 0 { // It cannot overlap itself.
		return false
	}
	var difference int64
	for from, to := 0, len(data); ; {
		next := bytes.Index(data[from:], separator)
		if next < 0 {
			return difference != 0
		}
		to = bytes.LastIndex(data[:to], separator)
		difference += int64(to - (from + next))
		from += next + len(separator)
	}
}

// Len is the number of items not yet read.
func (j *Joined) Len() int { return j.left }

// Read fills as much of room as it can with the next items, and returns that part. They point into the argument.
func (j *Joined) Read(room [][]byte) [][]byte {
	items := room[:min(len(room), j.left)]
	if len(items) == 0 {
		return items
	}
	separated := items[:min(len(items), j.left-1)] // No separator follows the last.
	switch len(j.separator) {
	case 0:
		j.rest = cutEvery(separated, j.rest, len(j.rest)/j.left)
	case 1:
		j.rest = cutAtByte(separated, j.rest, j.separator[0])
	default:
		for i := range separated {
			separated[i], j.rest, _ = bytes.Cut(j.rest, j.separator)
		}
	}
	if len(separated) < len(items) {
		items[len(separated)] = j.rest
	}
	j.left -= len(items)
	return items
}

func cutEvery(items [][]byte, data []byte, size int) (rest []byte) {
	for i := range items {
		items[i], data = data[:size], data[size:]
	}
	return data
}

// markedBytes is the number of bytes that one word of marks stands for.
const markedBytes = 64

// cutAtByte marks the separators in many bytes at once, which is several times
// faster than a search for each. Data must have a separator for each of items.
func cutAtByte(items [][]byte, data []byte, separator byte) (rest []byte) {
	var room [32]uint64
	var next, start int
	for at := 0; next < len(items); {
		marks := room[:min(len(room), (len(data)-at)/markedBytes)]
		if len(marks) == 0 {
			break
		}
		markBytes(marks, data[at:], separator)
		for _, word := range marks {
			for ; word != 0 && next < len(items); word &= word - 1 {
				end := at + bits.TrailingZeros64(word)
				items[next] = uncheckedPart(data, start, end-start)
				next, start = next+1, end+1
			}
			at += markedBytes
		}
	}
	for ; next < len(items); next++ {
		end := start + bytes.IndexByte(data[start:], separator)
		items[next], start = data[start:end], end+1
	}
	return data[start:]
}
