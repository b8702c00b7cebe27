package stress

import "time"

// The power-cut tests skip time in steps. One is longer than a layer stays open, so the model is
// exact: an item is found for four steps after its last add, which is 1.2 windows, and then no more.
const (
	modelWindow = 24 * time.Hour
	timeStep    = modelWindow * 3 / 10
	stepsKept   = 4
)

// later is the model after a step of time.
func (m model) later() model {
	m = m.clone()
	for at, f := range m.filters {
		for item := range f.ages {
			f.ages[item]++
		}
		f.forget()
		m.filters[at] = f
	}
	return m
}

// forget drops the items that a window is done with. One that is loading does not turn.
func (f *modelFilter) forget() {
	for item, age := range f.ages {
		if f.hasWindow && f.state == "" && age > stepsKept {
			f.items[item] = 0
		}
	}
}
