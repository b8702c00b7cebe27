package stream

import (
	"context"
	"time"
)

// Progress says what a Read is doing.
type Progress struct {
	Phase      string // PhaseSettling, PhaseReading, or a sentence that says whom it waits for
	Items      int64
	Bytes      int64 // read from the file or pipe, before decompression
	TotalBytes int64 // zero if unknown
}

// The phases that have fixed names.
const (
	PhaseSettling = "settling"
	PhaseReading  = "reading"
)

// Summary says what a Read did.
type Summary struct {
	Items      int64         // delivered to the sink, repeats and ExtraForms included
	ExtraForms int64         // further readings of a value, such as a key without its spaces
	Nulls      int64         // NULLs, JSON nulls and empty cells skipped
	Folds      bool          // the column takes several spellings for one key
	Waited     time.Duration // spent settling and waiting for transactions
}

// Enter tells the listener when the phase changes.
func (s *Stream) Enter(phase string) {
	if phase != s.Progress.Phase {
		s.Progress.Phase = phase
		s.report()
	}
}

func (s *Stream) report() {
	if s.listener != nil {
		s.listener(s.Progress)
	}
}

// Settle gives the writes that are in flight time to reach a live source.
func (s *Stream) Settle(ctx context.Context, d time.Duration) error {
	s.Enter(PhaseSettling)
	return s.Pause(ctx, d)
}

// Pause waits, and counts the time in the summary.
func (s *Stream) Pause(ctx context.Context, d time.Duration) error {
	start := time.Now()
	defer func() { s.Summary.Waited += time.Since(start) }()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
