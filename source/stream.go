package source

import (
	"bytes"
	"context"
)

const (
	batchItems = 4096
	batchBytes = 256 << 10
)

// stream gathers items into batches for the sink, and keeps the counts.
type stream struct {
	ctx      context.Context
	sink     func([][]byte) error
	listener func(Progress)

	items    [][]byte
	arena    []byte // holds the items' bytes
	progress Progress
	summary  Summary
	err      error // why the sink takes no more; readers check it between rows or chunks
}

func newStream(ctx context.Context, sink func([][]byte) error, listener func(Progress)) *stream {
	return &stream{
		ctx: ctx, sink: sink, listener: listener,
		items: make([][]byte, 0, batchItems),
		arena: make([]byte, 0, 2*batchBytes),
	}
}

// add copies an item into the batch.
func (s *stream) add(item []byte) {
	start := len(s.arena)
	s.arena = append(s.arena, item...)
	s.items = append(s.items, s.arena[start:len(s.arena):len(s.arena)])
	if len(s.items) == batchItems || len(s.arena) >= batchBytes {
		s.err = s.flush()
	}
}

// addForm adds another reading of a value that was already added, if it differs.
func (s *stream) addForm(form, value []byte) {
	if !bytes.Equal(form, value) {
		s.summary.ExtraForms++
		s.add(form)
	}
}

func (s *stream) flush() error {
	items := s.items
	s.items, s.arena = s.items[:0], s.arena[:0]
	if s.err != nil {
		return s.err
	}
	if err := s.ctx.Err(); err != nil || len(items) == 0 {
		return err
	}
	if err := s.sink(items); err != nil {
		return err
	}
	s.summary.Items += int64(len(items))
	s.progress.Items = s.summary.Items
	s.report()
	return nil
}

func (s *stream) enter(phase string) {
	if phase != s.progress.Phase {
		s.progress.Phase = phase
		s.report()
	}
}

func (s *stream) report() {
	if s.listener != nil {
		s.listener(s.progress)
	}
}

func (s *stream) isEmpty() bool { return s.summary.Items == 0 && len(s.items) == 0 }
