// Package stream is where every kind of source puts its items. It gathers them into
// batches, keeps the counts, reports progress, and words the errors that the kinds share.
//
//	source/text, source/sql, Redis -> Stream.Add -> batch -> sink
//
// A Stream belongs to one goroutine. It copies each item, so readers can reuse their buffers.
package stream

import (
	"bytes"
	"context"
	"fmt"
)

const (
	batchItems = 4096
	batchBytes = 256 << 10
)

// A Sink takes a batch. Forms are the positions, in order, of the items that are further readings of the item before.
type Sink func(items [][]byte, forms []int) error

// Stream gathers items into batches for the sink, and keeps the counts.
type Stream struct {
	ctx      context.Context
	sink     Sink
	listener func(Progress)

	items  [][]byte
	forms  []int
	buffer []byte // holds the items' bytes

	Folder func() error // called by Fold, if not nil

	Progress Progress
	Summary  Summary
	Err      error // why the sink takes no more items; readers check it between rows
}

// New returns a stream that stops when ctx ends. The listener may be nil.
func New(ctx context.Context, sink Sink, listener func(Progress)) *Stream {
	return &Stream{
		ctx: ctx, sink: sink, listener: listener,
		items:  make([][]byte, 0, batchItems),
		buffer: make([]byte, 0, 2*batchBytes),
	}
}

// Fold says that the source takes several spellings for one key. It must come before the first item.
func (s *Stream) Fold() error {
	isNews := !s.Summary.Folds
	s.Summary.Folds = true
	if !isNews || s.Folder == nil {
		return nil
	}
	if err := s.Folder(); err != nil {
		return fmt.Errorf("the column ignores letter case, accents or trailing spaces, but the filter cannot be made to FOLD: %w", err)
	}
	return nil
}

// Add copies an item into the batch.
func (s *Stream) Add(item []byte) {
	start := len(s.buffer)
	s.buffer = append(s.buffer, item...)
	s.items = append(s.items, s.buffer[start:len(s.buffer):len(s.buffer)])
	if len(s.items) == batchItems || len(s.buffer) >= batchBytes {
		s.Err = s.Flush()
	}
}

// AddForm adds another reading of a value that was already added, if it differs.
func (s *Stream) AddForm(form, value []byte) {
	if !bytes.Equal(form, value) {
		s.ExpectForm()
		s.Add(form)
	}
}

// ExpectForm says that the next item is another reading of the last one.
func (s *Stream) ExpectForm() {
	s.Summary.ExtraForms++
	s.forms = append(s.forms, len(s.items))
}

// Flush sends the items that are waiting to the sink.
func (s *Stream) Flush() error {
	items, forms := s.items, s.forms
	s.items, s.forms, s.buffer = s.items[:0], s.forms[:0], s.buffer[:0]
	if s.Err != nil {
		return s.Err
	}
	if err := s.ctx.Err(); err != nil || len(items) == 0 {
		return err
	}
	if err := s.sink(items, forms); err != nil {
		return err
	}
	s.Summary.Items += int64(len(items))
	s.Progress.Items = s.Summary.Items
	s.report()
	return nil
}

// IsEmpty reports whether no item has been added.
func (s *Stream) IsEmpty() bool { return s.Summary.Items == 0 && len(s.items) == 0 }
