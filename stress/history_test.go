package stress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
)

// Two keys hold sets of up to 64 items, as bits.
type historyKey struct {
	exists, unbuilt, rebuilding bool
	items, kept                 uint64
}

type call struct {
	verb  string
	key   int
	items uint64
}

// The answer to a command that failed.
const refused = -1

var historyModel = porcupine.Model{
	Init: func() any { return [2]historyKey{} },
	Step: func(state, input, output any) (bool, any) {
		keys, c := state.([2]historyKey), input.(call)
		return c.step(&keys[c.key], &keys[1-c.key]) == output.(int64), keys
	},
}

// step changes the keys as the call should, and returns its answer.
func (c call) step(k, other *historyKey) int64 {
	answer := func(yes bool) int64 { return map[bool]int64{true: 1}[yes] }
	switch c.verb {
	case "add":
		fresh := k.items&c.items == 0
		k.exists, k.items = true, k.items|c.items
		if k.rebuilding || k.unbuilt {
			k.kept |= c.items
		}
		return answer(fresh)
	case "lookup":
		return answer(k.unbuilt || k.items&c.items != 0)
	case "delete":
		existed := k.exists
		*k = historyKey{}
		return answer(existed)
	case "rename":
		if !k.exists {
			return refused
		}
		*other, *k = *k, historyKey{}
		other.rebuilding = false
		if !other.unbuilt {
			other.kept = 0
		}
	case "begin":
		k.unbuilt, k.exists, k.rebuilding = k.unbuilt || !k.exists, true, true
	case "commit":
		if !k.rebuilding {
			return refused
		}
		*k = historyKey{exists: true, items: c.items | k.kept}
	}
	return 0
}

type history struct {
	t      *testing.T
	client *redis.Client
	began  time.Time
	mu     sync.Mutex
	calls  []porcupine.Operation
}

func (h *history) record(ctx context.Context, c call, words ...any) int64 {
	operation := porcupine.Operation{Input: c, Call: int64(time.Since(h.began))}
	reply, err := h.client.Do(ctx, words...).Result()
	operation.Return = int64(time.Since(h.began))
	if list, ok := reply.([]any); ok {
		reply = list[0]
	}
	answer, _ := reply.(int64)
	if err != nil {
		answer = refused
		if c.verb != "commit" && !strings.Contains(err.Error(), "no such key") {
			h.t.Error(words, err)
		}
	}
	operation.Output = answer
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, operation)
	return answer
}

// The filters are large enough to live outside the Go heap, so a reader of one that was freed would fault.
const mappedCapacity = 400_000

// use deletes or renames once in so many calls, which ends any rebuild.
func (h *history) use(rng *rand.Rand, calm int) {
	ctx, key, item := h.t.Context(), rng.IntN(2), rng.IntN(8)
	switch roll := rng.IntN(2 * calm); {
	case roll == 0:
		h.record(ctx, call{"delete", key, 0}, "DEL", key)
	case roll == 1:
		h.record(ctx, call{"rename", key, 0}, "RENAME", key, 1-key)
	case roll%4 == 2:
		h.record(ctx, call{"add", key, 1 << item}, "BF.INSERT", key, "ERROR", 1e-12, "CAPACITY", mappedCapacity, "ITEMS", item)
	default:
		h.record(ctx, call{"lookup", key, 1 << item}, "BF.EXISTS", key, item)
	}
}

func (h *history) rebuild(rng *rand.Rand) {
	ctx, key, item, job := h.t.Context(), rng.IntN(2), rng.IntN(8), rng.Uint64()
	h.record(ctx, call{"begin", key, 0}, "BF.REBUILD", key, "BEGIN", job, "ERROR", 1e-12, "CAPACITY", mappedCapacity)
	h.client.Do(ctx, "BF.REBUILD", key, "ADD", job, 0, item) // if it fails, so will the commit
	h.record(ctx, call{"commit", key, 1 << item}, "BF.REBUILD", key, "COMMIT", job, 1, "FORCE")
}

func TestHistoriesAreLinearizable(t *testing.T) {
	for seed := range uint64(scale(5, 300)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &history{t: t, client: dial(t, nodetest.Start(t).Addr()), began: time.Now()}
			rebuilding, done := context.WithCancel(t.Context())
			var clients sync.WaitGroup
			for client := range uint64(4) {
				clients.Go(func() {
					rng := rand.New(rand.NewPCG(seed, client))
					for calls := 0; rebuilding.Err() == nil && calls < 3000; calls++ {
						h.use(rng, 20<<(seed%5))
					}
				})
			}
			rng := rand.New(rand.NewPCG(seed, 99))
			for range 40 {
				h.rebuild(rng)
			}
			done()
			clients.Wait()
			require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(historyModel, h.calls, time.Minute))
		})
	}
}
