package stress

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
)

// groupWindow is short, so that the group's filter turns all through its faults.
const groupWindow = time.Second

// addToWindow adds an item, and asks any node for that or an earlier one which is still within the window.
func (h *groupHistory) addToWindow(rng *rand.Rand, node int) {
	added := recentAdd{fmt.Sprint(rng.Uint64()), time.Now()}
	if h.do(node, "BF.INSERT", "recent", "WINDOW", int(groupWindow.Seconds()), "ERROR", 1e-9, "ITEMS", added.item) < 0 {
		return
	}
	h.mu.Lock()
	h.recent = append(h.recent, added)
	for len(h.recent) > 1 && time.Since(h.recent[0].sent) > groupWindow {
		h.recent = h.recent[1:]
	}
	asked := h.recent[rng.IntN(2)*rng.IntN(len(h.recent))] // the oldest is the most at risk
	h.mu.Unlock()
	if other := h.anyNode(rng); h.do(other, "BF.EXISTS", "recent", asked.item) == 0 && time.Since(asked.sent) <= groupWindow {
		h.t.Errorf("node %d forgot an item within %v of its add", other, time.Since(asked.sent))
	}
}

type recentAdd struct {
	item string
	sent time.Time
}

// awaitEmptyWindow returns once the window has forgotten everything, and so logs no more turns.
func (h *groupHistory) awaitEmptyWindow() {
	require.Eventually(h.t, func() bool { return h.do(0, "BF.CARD", "recent") == 0 }, time.Minute, 10*time.Millisecond)
}
