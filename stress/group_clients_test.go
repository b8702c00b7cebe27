package stress

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"

	"github.com/weir/weir/local"
)

const (
	groupVoters = 3
	groupSize   = 5
)

// An incarnation is one run of a node. What it says once it has been declared dead does not count.
type incarnation struct {
	client *redis.Client
	ledger *local.Filter
	dead   atomic.Bool
}

// groupHistory is what clients saw of a group.
type groupHistory struct {
	t     *testing.T
	began time.Time
	lives [groupSize]atomic.Pointer[incarnation]

	mu       sync.Mutex
	calls    []porcupine.Operation
	open     [groupSize][]int // the unknown writes that could still apply
	sent     []any            // the ledger's items, which are never deleted
	acked    []any
	recent   []recentAdd
	outcomes map[string]int
	// missed has an acknowledged item that each kind of reader has called absent.
	missed map[string]string
}

func (h *groupHistory) now() int64 { return int64(time.Since(h.began)) }

// do returns a number, refused for a command that certainly did nothing, or unknown.
func (h *groupHistory) do(node int, words ...any) int64 {
	l := h.lives[node].Load()
	ctx, cancel := context.WithTimeout(h.t.Context(), time.Minute)
	defer cancel()
	reply, err := l.client.Do(ctx, words...).Result()
	if list, ok := reply.([]any); ok {
		reply = list[0]
	}
	answer, _ := reply.(int64)
	_, replied := errors.AsType[redis.Error](err)
	switch {
	case l.dead.Load(), err != nil && (!replied || strings.HasPrefix(err.Error(), "UNCONFIRMED")):
		return unknown
	case err == nil:
		return answer
	case words[0] != "BF.REBUILD" && !redis.IsClusterDownError(err) && !redis.IsLoadingError(err):
		h.t.Error(words, err)
	}
	return refused
}

func (h *groupHistory) read(node int, c groupCall, words ...any) {
	began := h.now()
	if answer := h.do(node, words...); answer >= 0 && (c.verb != "absent" || answer == 0) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.calls = append(h.calls, porcupine.Operation{Input: c, Call: began, Output: answer, Return: h.now()})
		h.outcomes[c.verb]++
	}
}

// write also holds the group to this: an unknown write never applies after a later one through the same node.
func (h *groupHistory) write(node int, c groupCall, words ...any) int64 {
	began := h.now()
	h.mu.Lock()
	earlier := slices.Clone(h.open[node])
	h.mu.Unlock()
	answer := h.do(node, words...)
	h.mu.Lock()
	defer h.mu.Unlock()
	op := porcupine.Operation{Input: c, Call: began, Output: answer, Return: h.now()}
	switch answer {
	case refused:
		h.outcomes["refused"]++
		return answer
	case unknown:
		h.outcomes["unknown"]++
		op.Return, h.open[node] = math.MaxInt64, append(h.open[node], len(h.calls))
	default:
		h.outcomes[c.verb]++
		for _, i := range earlier {
			h.calls[i].Return = min(h.calls[i].Return, op.Return)
		}
		h.open[node] = slices.DeleteFunc(h.open[node], func(i int) bool { return slices.Contains(earlier, i) })
	}
	h.calls = append(h.calls, op)
	return answer
}

// use makes one call, through a node that is not known to be down.
func (h *groupHistory) use(rng *rand.Rand, node int) {
	key, item, counted := fmt.Sprint("bloom", rng.IntN(3)), rng.IntN(64), fmt.Sprint("item", rng.IntN(8))
	switch roll := rng.IntN(100); {
	case roll == 0:
		h.write(node, groupCall{"delete", key, 0}, "DEL", key)
	case roll < 15:
		h.write(node, groupCall{"add", key, 1 << item}, "BF.INSERT", key, "ERROR", 1e-9, "ITEMS", item)
		h.lookUp(h.anyNode(rng), key, item)
	case roll < 25:
		h.write(node, groupCall{"add a copy", counted, 0}, "CF.ADD", "counts", counted)
	case roll < 35:
		h.write(node, groupCall{"delete a copy", counted, 0}, "CF.DEL", "counts", counted)
	case roll < 50:
		h.count(node, counted)
	case roll < 70:
		h.addToLedger(rng, node)
	case roll < 78:
		h.addToWindow(rng, node)
	default:
		h.lookUp(node, key, item)
	}
}

func (h *groupHistory) anyNode(rng *rand.Rand) int {
	for {
		if node := rng.IntN(groupSize); !h.lives[node].Load().dead.Load() {
			return node
		}
	}
}

func (h *groupHistory) lookUp(node int, key string, item int) {
	h.read(node, groupCall{"absent", key, 1 << item}, "BF.EXISTS", key, item)
}

func (h *groupHistory) count(node int, item string) {
	h.read(node, groupCall{"count", item, 0}, "CF.COUNT", "counts", item)
}

// The ledger's items are each added once, so that no later add can hide a loss. As in the guard's recipe,
// each is put in the source first, and so is either in a rebuild's source or added after that began.
func (h *groupHistory) addToLedger(rng *rand.Rand, node int) {
	h.mu.Lock()
	item := fmt.Sprint("entry", len(h.sent))
	h.sent = append(h.sent, item)
	h.mu.Unlock()
	if h.do(node, "BF.ADD", "ledger", item) < 0 {
		return
	}
	h.mu.Lock()
	h.acked = append(h.acked, item)
	h.mu.Unlock()
	for other := range groupSize { // The memory of one that is dead or paused must keep the promise too.
		if h.lives[other].Load().ledger.Rejects([]byte(item)) {
			h.miss("shared memory", item, node, other)
		}
	}
	if other := h.anyNode(rng); h.do(other, "BF.EXISTS", "ledger", item) == 0 {
		h.miss("socket", item, node, other)
	}
}

func (h *groupHistory) miss(reader, item string, writer, node int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.missed[reader] = fmt.Sprintf("node %d acknowledged %s, and node %d says that it is absent", writer, item, node)
}

func (h *groupHistory) hasMissed(reader string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.missed[reader] != ""
}

func (h *groupHistory) rebuild(rng *rand.Rand) {
	node, key, item, job := h.anyNode(rng), fmt.Sprint("bloom", rng.IntN(4)), rng.IntN(64), fmt.Sprint(rng.Uint64())
	if key == "bloom3" {
		key = "ledger"
	}
	// Each of these errors may follow an entry that applies later.
	step := func(c groupCall, words ...any) bool {
		began := h.now()
		answer := h.do(node, append(command("BF.REBUILD", key), words...)...)
		h.mu.Lock()
		defer h.mu.Unlock()
		op := porcupine.Operation{Input: c, Call: began, Output: int64(0), Return: h.now()}
		switch {
		case answer >= 0:
			h.outcomes[c.verb]++
		case c.verb == "commit":
			op.Output, op.Return = int64(unknown), math.MaxInt64
			h.open[node] = append(h.open[node], len(h.calls))
		default:
			return false // a begin that nobody commits changes no answer
		}
		h.calls = append(h.calls, op)
		return answer >= 0
	}
	if !step(groupCall{"begin", key, 0}, "BEGIN", job, "ERROR", 1e-9, "CAPACITY", 1000<<rng.IntN(10)) {
		h.abortAny(node, key)
		return
	}
	source := []any{item}
	if key == "ledger" {
		h.mu.Lock()
		source = append(source, h.sent...)
		h.mu.Unlock()
	}
	if h.do(node, append(command("BF.REBUILD", key, "ADD", job, 0), source...)...) >= 0 {
		step(groupCall{"commit", key, 1 << item}, "COMMIT", job, len(source), "FORCE")
	}
}

func (h *groupHistory) abortAny(node int, key string) {
	if status, err := h.lives[node].Load().client.Do(h.t.Context(), "BF.REBUILD", key, "STATUS").Slice(); err == nil && status[3] != "" {
		h.do(node, "BF.REBUILD", key, "ABORT", status[3])
	}
}

func (h *groupHistory) sawEveryCall() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !slices.ContainsFunc([]string{"add", "absent", "commit", "count", "delete a copy"}, func(verb string) bool { return h.outcomes[verb] == 0 })
}
