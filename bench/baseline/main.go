// Command baseline is the obvious Go filter server, for the benchmarks to compare
// weir with: a redcon.Server, classic Bloom filters and murmur3, with no persistence.
//
// It starts as weir does, with "serve --port N", so that one launcher runs both.
package main

import (
	"flag"
	"log"
	"log/slog"
	"math"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/spaolacci/murmur3"
	"github.com/tidwall/redcon"
)

func main() {
	port := flag.String("port", "0", "loopback port")
	flag.String("dir", "", "unused")
	if len(os.Args) < 2 || os.Args[1] != "serve" || flag.CommandLine.Parse(os.Args[2:]) != nil {
		log.Fatal("usage: baseline serve [--port N]")
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", *port))
	if err != nil {
		log.Fatal(err)
	}
	slog.New(slog.NewTextHandler(os.Stderr, nil)).Info("listening", "address", listener.Addr())
	s := &server{filters: map[string]*filter{}}
	log.Fatal(redcon.Serve(listener, s.handle, nil, nil))
}

type server struct {
	mu      sync.Mutex
	filters map[string]*filter
}

func (s *server) handle(conn redcon.Conn, command redcon.Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch name, args := strings.ToUpper(string(command.Args[0])), command.Args[1:]; {
	case name == "INFO":
		conn.WriteBulkString("")
	case name == "BF.RESERVE" && len(args) == 3:
		s.reserve(conn, args)
	case name == "BF.EXISTS" && len(args) == 2:
		conn.WriteInt(s.filters[string(args[0])].exists(args[1]))
	case name == "BF.MEXISTS" && len(args) >= 2:
		answerEach(conn, args[1:], s.filters[string(args[0])].exists)
	case name == "BF.MADD" && len(args) >= 2 && s.filters[string(args[0])] != nil:
		answerEach(conn, args[1:], s.filters[string(args[0])].add)
	default:
		conn.WriteError("ERR the baseline has no such command or filter")
	}
}

func (s *server) reserve(conn redcon.Conn, args [][]byte) {
	errorRate, _ := strconv.ParseFloat(string(args[1]), 64)
	capacity, _ := strconv.ParseUint(string(args[2]), 10, 32)
	if !(errorRate > 0 && errorRate < 1) || capacity == 0 {
		conn.WriteError("ERR bad error rate or capacity")
		return
	}
	hashes := -math.Log2(errorRate)
	words := math.Ceil(float64(capacity) * hashes / math.Ln2 / 64)
	s.filters[string(args[0])] = &filter{words: make([]uint64, int(words)), hashes: int(math.Ceil(hashes))}
	conn.WriteString("OK")
}

func answerEach(conn redcon.Conn, items [][]byte, answer func([]byte) int) {
	conn.WriteArray(len(items))
	for _, item := range items {
		conn.WriteInt(answer(item))
	}
}

// filter is a textbook Bloom filter with double hashing. A nil one is empty.
type filter struct {
	words  []uint64
	hashes int
}

func (f *filter) locate(hash uint64) (word *uint64, mask uint64) {
	bit := hash % uint64(64*len(f.words))
	return &f.words[bit/64], 1 << (bit % 64)
}

func (f *filter) exists(item []byte) int {
	if f == nil {
		return 0
	}
	hash, step := murmur3.Sum128(item)
	for i := range uint64(f.hashes) {
		if word, mask := f.locate(hash + i*step); *word&mask == 0 {
			return 0
		}
	}
	return 1
}

func (f *filter) add(item []byte) (added int) {
	hash, step := murmur3.Sum128(item)
	for i := range uint64(f.hashes) {
		if word, mask := f.locate(hash + i*step); *word&mask == 0 {
			*word, added = *word|mask, 1
		}
	}
	return added
}
