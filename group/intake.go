package group

import "time"

// The intake prepares proposals for a leader's log, in the order they came. It
// runs outside the group's lock, as asking for disk space may wait for the disk.
type intake struct {
	// reserve fails unless the disk has room for an entry of that size.
	reserve func(size int, essential bool) error
	clock   func() time.Time
	submit  func(p *proposal, data []byte)
}

// process logs a proposal that does not fit as refused, without its entries, so that its member learns the outcome.
func (in *intake) process(proposals []*proposal) error {
	for _, p := range proposals {
		if err := in.reserve(p.size(), p.essential); err != nil {
			p.refused, p.entries = true, nil
		}
		p.time = in.clock().UnixMilli()
		in.submit(p, p.encode())
	}
	return nil
}
