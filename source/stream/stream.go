package stream

import (
	"bytes"
	"context"
)

const (
	batchItems = 4096
	batchBytes = 256 << 10
)

// Stream gathers items into batches for the sink, and keeps the counts.
type Stream struct {
	ctx      context.Context
	sink     func([][]byte) error
	listener func(Progress)

	items    [][]byte
	arena    []byte // holds the items' bytes
	Progress Progress
	Summary  Summary
	Err      error // why the sink takes no more; readers check it between rows or chunks
}

func New(ctx context.Context, sink func([][]byte) error, listener func(Progress)) *Stream {
	return &Stream{
		ctx: ctx, sink: sink, listener: listener,
		items: make([][]byte, 0, batchItems),
		arena: make([]byte, 0, 2*batchBytes),
	}
}

// Add copies an item into the batch.
func (s *Stream) Add(item []byte) {
	start := len(s.arena)
	s.arena = append(s.arena, item...)
	s.items = append(s.items, s.arena[start:len(s.arena):len(s.arena)])
	if len(s.items) == batchItems || len(s.arena) >= batchBytes {
		s.Err = s.Flush()
	}
}

// AddForm adds another reading of a value that was already added, if it differs.
func (s *Stream) AddForm(form, value []byte) {
	if !bytes.Equal(form, value) {
		s.Summary.ExtraForms++
		s.Add(form)
	}
}

func (s *Stream) Flush() error {
	items := s.items
	s.items, s.arena = s.items[:0], s.arena[:0]
	if s.Err != nil {
		return s.Err
	}
	if err := s.ctx.Err(); err != nil || len(items) == 0 {
		return err
	}
	if err := s.sink(items); err != nil {
		return err
	}
	s.Summary.Items += int64(len(items))
	s.Progress.Items = s.Summary.Items
	s.report()
	return nil
}

func (s *Stream) IsEmpty() bool { return s.Summary.Items == 0 && len(s.items) == 0 }
