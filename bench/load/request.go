//go:build linux

package load

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
)

// An item is itemPrefix and then its id as eight letters, a nibble each: 16 bytes.
const (
	itemPrefix = "user:id:"
	idHole     = "aaaaaaaa"
)

// Item returns the item that stands for an id.
func Item(id uint64) string {
	return string(binary.BigEndian.AppendUint64([]byte(itemPrefix), letters(id)))
}

func letters(id uint64) uint64 {
	x := id & 0xffffffff
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	return x + 0x6161616161616161
}

// request is one pipeline of commands, with holes for the ids.
type request struct {
	bytes      []byte
	slots      []slot
	streams    []*stream
	random     uint64
	items      uint64
	replyLines int
	headerOnes int // '1' digits in the replies' array headers
}

// stream is a Command and how far through its ids it is.
type stream struct {
	Command
	sent, perRequest uint64
}

// slot is one command in a request.
type slot struct {
	*stream
	keyHole   int
	itemHoles []int
}

func newRequest(w Workload) *request {
	r := &request{random: w.Seed}
	for _, command := range w.Commands {
		r.streams = append(r.streams, &stream{Command: command})
	}
	for i := range w.Pipeline {
		r.add(r.streams[i%len(r.streams)])
	}
	return r
}

func (r *request) add(s *stream) {
	words := strings.Fields(s.Words)
	added := slot{stream: s}
	r.bytes = redcon.AppendArray(r.bytes, len(words)+s.Items)
	for i, word := range words {
		if i == 1 && s.Keys > 0 {
			added.keyHole = r.addHole(word)
		} else {
			r.bytes = redcon.AppendBulkString(r.bytes, word)
		}
	}
	for range s.Items {
		added.itemHoles = append(added.itemHoles, r.addHole(itemPrefix))
	}
	r.slots = append(r.slots, added)
	s.perRequest += uint64(s.Items)
	r.items += uint64(s.Items)

	r.replyLines += s.Items
	if _, verb, _ := strings.Cut(words[0], "."); !slices.Contains([]string{"ADD", "ADDNX", "EXISTS", "DEL"}, verb) {
		r.replyLines++
		r.headerOnes += strings.Count(strconv.Itoa(s.Items), "1")
	}
}

func (r *request) addHole(prefix string) int {
	r.bytes = redcon.AppendBulkString(r.bytes, prefix+idHole)
	return len(r.bytes) - len(idHole+"\r\n")
}

// exhausted reports whether another request would run past the end of ids that go in order.
func (r *request) exhausted() bool {
	return slices.ContainsFunc(r.streams, func(s *stream) bool { return s.InOrder && s.sent+s.perRequest > s.Count })
}

// next writes fresh ids into the holes.
func (r *request) next() []byte {
	bytes, random := r.bytes, r.random
	for _, s := range r.slots {
		var id uint64
		for i, hole := range s.itemHoles {
			offset := s.sent + uint64(i)
			if !s.InOrder {
				random = random*6364136223846793005 + 1442695040888963407 // Knuth's LCG, whose high bits are good
				offset, _ = bits.Mul64(random, s.Count)
			}
			id = s.From + offset
			binary.BigEndian.PutUint64(bytes[hole:], letters(id))
		}
		s.sent += uint64(s.Items)
		if s.Keys > 0 {
			binary.BigEndian.PutUint64(bytes[s.keyHole:], letters(id/s.IDsPerKey%s.Keys))
		}
	}
	r.random = random
	return bytes
}
