//go:build linux

package load

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
)

// An item is itemPrefix and then its id as eight letters, a nibble each: 16 bytes.
const (
	itemPrefix = "user:id:"
	idHole     = "aaaaaaaa"
	rawLength  = 4   // an item this short is its id in binary
	separator  = "," // of a bulk command's items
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

// request is one pipeline of commands, with placeholders for the ids.
type request struct {
	bytes      []byte
	slots      []slot
	streams    []*stream
	random     uint64
	items      uint64
	replyLines int
	yes        byte
	headerOnes int // how often yes is a digit of the replies' headers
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
	classes   []uint64 // for each placeholder, its index in Lengths
}

func newRequest(w Workload) *request {
	r := &request{random: w.Seed, yes: cmp.Or(w.Yes, '1')}
	if w.RESP3 {
		r.yes = cmp.Or(w.Yes, 't')
	}
	for _, command := range w.Commands {
		r.streams = append(r.streams, &stream{Command: command})
	}
	if w.Transaction {
		r.bytes = appendCommand(r.bytes, "MULTI")
	}
	for i := range w.Pipeline {
		r.add(r.streams[i%len(r.streams)])
	}
	if w.Transaction {
		r.bytes = appendCommand(r.bytes, "EXEC")
		r.replyLines += 1 + w.Pipeline // OK, and each QUEUED
		r.expectHeader(w.Pipeline)
	}
	if words := strings.Fields(w.Then); len(words) > 0 {
		r.bytes = appendCommand(r.bytes, words...)
		r.replyLines++
		if words[0] == "WAITAOF" { // an array of two
			r.replyLines += 2
		}
	}
	return r
}

func (r *request) add(s *stream) {
	words := strings.Fields(s.Words)
	added := slot{stream: s}
	_, verb, _ := strings.Cut(words[0], ".")
	joined, arguments := strings.HasPrefix(verb, "BULK"), s.Items
	if joined {
		words, arguments = append(words, strconv.Itoa(s.Items), separator), 1
	}
	r.bytes = redcon.AppendArray(r.bytes, len(words)+arguments)
	for i, word := range words {
		if i == 1 && s.Keys > 0 {
			added.keyHole = r.addPlaceholder(word)
		} else {
			r.bytes = redcon.AppendBulkString(r.bytes, word)
		}
	}
	r.addItems(&added, joined)
	r.slots = append(r.slots, added)
	s.perRequest += uint64(s.Items)
	r.items += uint64(s.Items)

	if words[0] == "EVALSHA" { // the script answers with one number
		r.replyLines++
		return
	}
	r.replyLines += arguments
	if !slices.Contains([]string{"ADD", "ADDNX", "EXISTS", "DEL", "DONE"}, verb) {
		r.expectHeader(s.Items)
	}
}

// expectHeader allows for the line that gives the length of an array or a string.
func (r *request) expectHeader(length int) {
	r.replyLines++
	r.headerOnes += strings.Count(strconv.Itoa(length), string(r.yes))
}

func appendCommand(dst []byte, words ...string) []byte {
	dst = redcon.AppendArray(dst, len(words))
	for _, word := range words {
		dst = redcon.AppendBulkString(dst, word)
	}
	return dst
}

// addItems appends placeholders, as an argument each or joined in one.
func (r *request) addItems(s *slot, joined bool) {
	items := make([]string, s.Items)
	for i := range items {
		items[i] = s.placeholder(s.perRequest + uint64(i))
	}
	addHole := func(item string, end int) { s.itemHoles = append(s.itemHoles, end-min(len(item), len(idHole))) }
	if !joined {
		for _, item := range items {
			r.bytes = redcon.AppendBulkString(r.bytes, item)
			addHole(item, len(r.bytes)-len("\r\n"))
		}
		return
	}
	argument := strings.Join(items, separator)
	r.bytes = redcon.AppendBulkString(r.bytes, argument)
	start := len(r.bytes) - len("\r\n") - len(argument)
	for _, item := range items {
		addHole(item, start+len(item))
		start += len(item) + len(separator)
	}
}

// placeholder returns an item of the length that belongs at a position in the request.
func (s *slot) placeholder(position uint64) string {
	if s.Lengths == nil {
		return itemPrefix + idHole
	}
	if !s.InOrder {
		position = rand.New(rand.NewPCG(0, position)).Uint64() // lengths in a cycle would be easy to predict
	}
	class := position % uint64(len(s.Lengths))
	s.classes = append(s.classes, class)
	return strings.Repeat("x", s.Lengths[class])
}

// writeSized writes the id that is near the given one and has the placeholder's length.
func (s *slot) writeSized(placeholder []byte, id, class uint64) {
	if s.Lengths[0] == rawLength {
		binary.BigEndian.PutUint32(placeholder, uint32(id))
		return
	}
	if !s.InOrder {
		id += class - uint64(uint32(id)%uint32(len(s.Lengths)))
	}
	binary.BigEndian.PutUint64(placeholder, letters(id))
}

func (r *request) addPlaceholder(prefix string) int {
	r.bytes = redcon.AppendBulkString(r.bytes, prefix+idHole)
	return len(r.bytes) - len(idHole+"\r\n")
}

// exhausted reports whether another request would run past the end of ids that go in order.
func (r *request) exhausted() bool {
	return slices.ContainsFunc(r.streams, func(s *stream) bool { return s.InOrder && s.sent+s.perRequest > s.Count })
}

// next writes fresh ids into the placeholders.
func (r *request) next() []byte {
	bytes, random, previous := r.bytes, r.random, r.random
	for n := range r.slots {
		s := &r.slots[n]
		if s.SameIDs {
			random = previous
		}
		previous = random
		var id uint64
		for i, placeholder := range s.itemHoles {
			offset := s.sent + uint64(i)
			if !s.InOrder {
				random = random*6364136223846793005 + 1442695040888963407 // Knuth's LCG, whose high bits are good
				offset, _ = bits.Mul64(random, s.Count)
			}
			id = s.From + offset
			if s.classes == nil {
				binary.BigEndian.PutUint64(bytes[placeholder:], letters(id))
			} else {
				s.writeSized(bytes[placeholder:], id, s.classes[i])
			}
		}
		s.sent += uint64(s.Items)
		if s.Keys > 0 {
			binary.BigEndian.PutUint64(bytes[s.keyHole:], letters(id/s.IDsPerKey%s.Keys))
		}
	}
	r.random = random
	return bytes
}
