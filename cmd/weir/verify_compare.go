package main

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/weir/weir/source/stream"
)

const (
	maxSamples = 10
	// maxWaitingBatches bounds the memory of suspects. With that many waiting, the source is read no further.
	maxWaitingBatches = 256
)

// A comparison counts the keys of a source that a filter lacks. A key counts only if
// every form of it is absent, and still is a while later, as its add may be on its way:
//
//	batch -> look up -> absent in every form -> wait for the grace -> look up -> missed
type comparison struct {
	lookUp func(context.Context, [][]byte) ([]bool, error)
	grace  time.Duration

	keys, missed int64
	samples      []string

	// last holds the forms of the latest key, if all so far are absent. The next batch may have more of them.
	last    keyForms
	waiting []suspects // oldest first
}

// keyForms are the items that one key of the source may stand for.
type keyForms [][]byte

// suspects are the keys of one batch that were absent.
type suspects struct {
	keys []keyForms
	due  time.Time
}

// add takes a batch. Forms are the positions of the items that are further forms of the key before them.
func (c *comparison) add(ctx context.Context, items [][]byte, forms []int) error {
	found, err := c.lookUp(ctx, items)
	if err != nil {
		return err
	}
	var absent []keyForms
	for i, item := range items {
		_, isForm := slices.BinarySearch(forms, i)
		if !isForm {
			c.keys++
			absent = c.endKey(absent)
		}
		if found[i] {
			c.last = nil
		} else if !isForm || c.last != nil {
			c.last = append(c.last, bytes.Clone(item))
		}
	}
	c.suspect(absent)
	return c.judge(ctx, maxWaitingBatches)
}

// finish follows the last batch.
func (c *comparison) finish(ctx context.Context) error {
	c.suspect(c.endKey(nil))
	return c.judge(ctx, 0)
}

// endKey appends the latest key to absent, if it is.
func (c *comparison) endKey(absent []keyForms) []keyForms {
	if c.last != nil {
		absent, c.last = append(absent, c.last), nil
	}
	return absent
}

func (c *comparison) suspect(keys []keyForms) {
	if len(keys) > 0 {
		c.waiting = append(c.waiting, suspects{keys, time.Now().Add(c.grace)})
	}
}

// judge looks again at the batches whose grace is over, and waits for more until at most keep are left.
func (c *comparison) judge(ctx context.Context, keep int) error {
	for len(c.waiting) > keep || len(c.waiting) > 0 && time.Now().After(c.waiting[0].due) {
		oldest := c.waiting[0]
		c.waiting = slices.Delete(c.waiting, 0, 1)
		select {
		case <-time.After(time.Until(oldest.due)):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		found, err := c.lookUp(ctx, slices.Concat(oldest.keys...))
		if err != nil {
			return err
		}
		for _, key := range oldest.keys {
			if !slices.Contains(found[:len(key)], true) {
				c.miss(key)
			}
			found = found[len(key):]
		}
	}
	return nil
}

func (c *comparison) miss(key keyForms) {
	c.missed++
	if len(c.samples) < maxSamples {
		c.samples = append(c.samples, stream.Quoted(key[0]))
	}
}
