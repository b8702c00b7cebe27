package rebuild

import (
	"errors"
	"fmt"
	"path"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/murmur"
)

const (
	// maxRemembered bounds the memory for lacked items. Past that, a few late adds change nothing.
	maxRemembered = 64 << 10
	// maxFormsPerKey is the most further forms that a source gives of one key.
	maxFormsPerKey = 3
	// nearlyAll is the share of a source that must be unknown for it to look like the wrong one.
	nearlyAll = 0.9
)

// ErrUnrelated means that a source selects other values than the last, and the old filter knows almost none of them.
var ErrUnrelated = errors.New("refusing what looks like the wrong query or column without FORCE")

// lacked counts the source's items that the old filter did not hold when they arrived.
type lacked struct {
	count  uint64
	hashes map[murmur.Hash]uint64 // how often each of the first ones came
}

// probe looks up to 512 of the source's items in the old filter.
func (j *job) probe(items [][]byte, hashes []murmur.Hash) {
	var found [512]bool
	answered := false
	j.jobs.keyspace.Read(func(v filter.View) {
		old, err := v.Rebuilding(j.rebuild)
		answered = err == nil && old.Lookup(items, found[:len(items)]) == nil
	})
	if !answered {
		return
	}
	for i, hash := range hashes {
		if !found[i] {
			j.lacked.add(hash)
		}
	}
}

func (l *lacked) add(hash murmur.Hash) {
	l.count++
	if l.hashes == nil {
		l.hashes = map[murmur.Hash]uint64{}
	}
	if len(l.hashes) < maxRemembered {
		l.hashes[hash]++
	}
}

// excuse takes out the items that were added during the rebuild, as their writers were only late.
func (l *lacked) excuse(added *spool) error {
	var buffer [512]murmur.Hash
	for at := uint64(0); at < added.len() && len(l.hashes) > 0; at += uint64(len(buffer)) {
		hashes := buffer[:min(added.len()-at, uint64(len(buffer)))]
		if err := added.read(hashes, at); err != nil {
			return err
		}
		for _, hash := range hashes {
			l.count -= l.hashes[hash]
			delete(l.hashes, hash)
		}
	}
	if len(l.hashes) == 0 { // a bulk load, whose rows past maxRemembered will have been late like the first
		l.count = 0
	}
	return nil
}

// countMissed settles how many items the old filter should have held. A writer adds a key in
// one form only, so as many further forms are excused as the keys added since could have.
func (j *job) countMissed() error {
	if err := j.lacked.excuse(&j.carried); err != nil {
		return err
	}
	return j.readOld(func(old *filter.Filter) {
		excused := j.forms
		// A cuckoo filter's count also falls, so it does not tell how many were added.
		if last, _ := old.Rebuilt(); old.Kind() == filter.Bloom && last.Stored > 0 {
			excused = min(excused, maxFormsPerKey*(old.Count()-last.Stored))
		}
		j.missed = j.lacked.count - min(j.lacked.count, excused)
	})
}

// checkRelated refuses a source that would make every real id read as absent.
func (j *job) checkRelated(count uint64) error {
	isOtherSelection := j.oldSource != "" && j.options.Source != "" && path.Base(j.oldSource) != path.Base(j.options.Source)
	// Some items only seem known. A source that has most of the old filter's has merely grown.
	known := float64(count) - float64(j.lacked.count)/(1-min(j.oldErrorRate, nearlyAll))
	if isOtherSelection && known < (1-nearlyAll)*float64(count) && 2*known <= float64(j.oldItems) {
		return fmt.Errorf("%w: it differs from the last rebuild's, and the old filter lacks %d of its %d items", ErrUnrelated, j.lacked.count, count)
	}
	return nil
}
