package bloom

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/slab"
)

// A filter with a window forgets. Each layer is open to adds for a span of time, and is
// dropped once a whole window has passed since then. In windows from its opening:
//
//	0          0.21                                       1.21  1.225   1.25
//	|-- open --|---------------- closed --------------------|-----|-------|
//	                                                           dropped
//
// An add makes sure that the item is in an open layer, which is what renews it. A lookup is
// that of any other filter. Times are in milliseconds, on any clock that does not go back.

// MaxWindow is the longest window.
const MaxWindow = 3650 * 24 * time.Hour

// These decide what a replayed log allocates and forgets, so they are part of the stored format.
const (
	// A layer's span and life are in thousandths of the window. The life leaves a margin on each
	// side, for an add that is slow to be acknowledged and for a turn that is slow to be logged.
	layerSpan, layerLife = 210, 1225
	// Lives end on a grid, so that many filters turn together. It has this many steps to a window, of a second at most.
	turnsPerWindow, longestTurnStep = 100, 1000
	maxWindowLayers                 = 1024
	// windowCharge stands for a window's structures, and windowLayerCharge for each layer's.
	windowCharge, windowLayerCharge = 128, 128
)

// ErrWindow means that a filter has a window, and so is of no use without a server to turn it.
var ErrWindow = errors.New("the filter has a window, which only a weir server can keep")

type window struct {
	length   int64
	capacity uint64 // distinct items in one window
	// skew is how far the wall clock was ahead of the window's when a dump was made. It is 0 anywhere else.
	skew int64
	// terms has one for each layer. An empty filter has none, and one blank line for a layer.
	terms []term

	// These are set by Advance, and not stored.
	now    int64
	closed int // how many of the oldest layers
}

// A term is what a window knows of one layer.
type term struct {
	opened int64
	// renewed counts its items that a later layer has too.
	renewed uint64
	// share picks its part of the error rate. No two layers have the same.
	share uint16
	// overflow means that the layer before it filled early. Any other layer begins a generation.
	overflow bool
}

// blankShape stands in for the layers of an empty filter, so that lookups need no special case.
var blankShape = shape{geometry{capacity: 1, rounds: 1, probes: 1}, slab.LineSize}

func (f *Filter) window() *window {
	if f.stack == nil {
		return nil
	}
	return f.stack.window
}

func (w *window) fields(c *codec.Codec) {
	codec.Int(c, &w.length)
	codec.Int(c, &w.capacity)
	codec.Int(c, &w.skew)
	codec.List(c, &w.terms, func(t *term) {
		codec.Int(c, &t.opened)
		codec.Int(c, &t.renewed)
		codec.Int(c, &t.share)
		c.Bool(&t.overflow)
	})
}

func (w *window) validate(s *state) error {
	sound := s.origin == nil && w.length >= time.Second.Milliseconds() && w.length <= MaxWindow.Milliseconds() &&
		len(s.shapes) == max(1, len(w.terms)) && len(w.terms) <= maxWindowLayers && (len(w.terms) > 0 || s.shapes[0] == blankShape)
	for i, t := range w.terms {
		sound = sound && t.renewed <= s.shapes[i].items
	}
	if !sound {
		return errors.New("impossible window")
	}
	config := s.config
	config.Capacity = w.capacity
	_, err := config.WindowSize()
	return err
}

func (w *window) span() int64 { return w.length * layerSpan / 1000 }

// end is when a layer is dropped.
func (w *window) end(t term) int64 {
	step := min(w.length/turnsPerWindow, longestTurnStep)
	return (t.opened + w.length*layerLife/1000 + step - 1) / step * step
}

// charge is what the window counts against the limit, beside its layers' bits. The receiver may be nil.
func (w *window) charge() int64 {
	if w == nil {
		return 0
	}
	return windowCharge + windowLayerCharge*int64(max(0, len(w.terms)-1))
}

// HasWindow reports whether the record from [Filter.AppendState] is that of a filter with a window.
func HasWindow(record []byte) bool {
	var s state
	_ = codec.Decode(record, s.fields) // A record that is damaged elsewhere may count as either.
	return s.window != nil
}

// LastAdd tells two records of a filter with a window apart if an add came between them, but not if only turns did.
// It is "" for a filter that holds nothing.
func LastAdd(record []byte) (mark string, hasWindow bool) {
	s, err := decodeState(record)
	if err != nil || s.window == nil {
		return "", false
	}
	if newest := len(s.window.terms) - 1; newest >= 0 {
		mark = fmt.Sprint(s.config, s.shapes[newest], s.window.terms[newest])
	}
	return mark, true
}

// CreateWindow is Create for a filter that keeps each item for a length of time after its last add.
// It allocates next to nothing, but fails unless the pool has room for a window's worth of items.
func (h *Hosted) CreateWindow(pool *slab.Pool, config Config, length time.Duration) error {
	s := &state{config: config, shapes: []shape{blankShape}, window: &window{length: length.Milliseconds(), capacity: config.Capacity}}
	if err := s.validate(); err != nil {
		return err
	}
	if size, _ := config.WindowSize(); !pool.Fits(int64(size)) {
		return ErrNoMemory
	}
	return h.buildWindow(pool, s)
}

func (h *Hosted) buildWindow(pool *slab.Pool, s *state) error {
	if err := pool.Charge(s.window.charge()); err != nil {
		return err
	}
	if err := h.build(pool, s.config, nil, s.shapes...); err != nil {
		_ = pool.Charge(-s.window.charge()) // giving back cannot fail
		return err
	}
	h.stack = &stack{layers: h.layers(), window: s.window}
	return nil
}

// Window is how long the filter keeps an item, or 0 for ever.
func (h *Hosted) Window() time.Duration {
	if w := h.window(); w != nil {
		return time.Duration(w.length) * time.Millisecond
	}
	return 0
}

// NextTurn is when Turn will next have a layer to drop, unless the filter is empty or has no window.
func (h *Hosted) NextTurn() (at int64, exists bool) {
	w := h.window()
	if w == nil || len(w.terms) == 0 {
		return 0, false
	}
	return w.end(w.terms[0]), true
}

// Turn drops the layers whose time is over. The pool's limit cannot stop it.
func (h *Hosted) Turn(now int64) {
	w, over := h.window(), 0
	for over < len(w.terms) && w.end(w.terms[over]) <= now {
		over++
	}
	if over == 0 {
		return
	}
	pool, charged := h.newest().slab.Pool(), w.charge()
	if over == len(w.terms) {
		h.stack.layers = append(h.layers(), layer{pool.NewUnlimited(blankShape.size), blankShape.geometry})
	}
	h.dropOldest(over)
	w.terms = slices.Delete(w.terms, 0, over)
	_ = pool.Charge(w.charge() - charged) // giving back cannot fail
}

func (f *Filter) dropOldest(count int) {
	for _, l := range f.layers()[:count] {
		l.slab.Release()
	}
	f.stack.layers, f.first = slices.Clone(f.layers()[count:]), [1]layer{}
}

// AppendDumpState is [Filter.AppendState] for a filter with a window that is leaving its clock, which the wall clock is skew ahead of.
func (h *Hosted) AppendDumpState(dst []byte, skew int64) []byte {
	s, dumped := h.state(), *h.window()
	s.window, dumped.skew = &dumped, skew
	return codec.Append(dst, s.fields)
}

// Rebase moves a filter that comes from a dump to this server's clock, which the wall clock is skew ahead of.
func (h *Hosted) Rebase(now, skew int64) {
	w, earliest := h.window(), int64(0)
	for i := range w.terms {
		earliest = min(max(earliest, w.terms[i].opened+w.skew-skew), now)
		w.terms[i].opened = earliest
	}
	w.skew = 0
}
