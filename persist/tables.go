package persist

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/pile"
	"github.com/weir/weir/internal/slab"
	"github.com/weir/weir/persist/disk"
)

const (
	// Less than this is left to compactions, as excisions and range deletions have their own costs.
	minDroppedSize = 1 << 20
	// Writing back as it goes keeps a table's final fsync from holding up the log's.
	writeBackSize = 1 << 20
)

// storeSnapshot writes sorted tables beside the database
// and ingests them in one step. A batch would be as atomic, but would hold
// every page in memory and write each twice.
func (db *database) storeSnapshot(snapshot *filter.Snapshot) error {
	t := db.newTables(disk.ForSnapshot)
	if snapshot.Header == nil {
		t.use = disk.ForGrowth // This is a rebuild's new filter.
	}
	if err := db.budget.Check(snapshotSize(snapshot), t.use); err != nil {
		return err
	}
	t.writeRecords(snapshot)
	t.writePages(snapshot)
	if snapshot.Group != nil {
		t.set(key(groupPrefix), append(newValue(nil), snapshot.Group...))
	}
	if snapshot.EndsGroup {
		t.write(func(w *sstable.Writer) error { return w.DeleteRange(key(groupPrefix), key(selfPrefix+1)) })
	}
	if err := t.ingest(); err != nil {
		return err
	}
	db.freeSlabs(snapshot.Released)
	return nil
}

func snapshotSize(snapshot *filter.Snapshot) int64 {
	size := len(snapshot.Header) + len(snapshot.Group)
	for _, r := range snapshot.Records {
		size += len(r.Bytes)
	}
	for _, image := range snapshot.Images {
		size += min(len(image.Pages)*slab.PageSize, len(image.Slab.Bytes))
	}
	return int64(size)
}

// freeSlabs gives back the space of deleted pages now, without the spare space that a compaction needs.
func (db *database) freeSlabs(released pile.Pile[slab.Extent]) {
	for extent := range released.All() {
		if extent.Size < minDroppedSize {
			continue
		}
		if err := db.excise(key(pagePrefix, extent.ID), key(pagePrefix, extent.ID+1)); err != nil {
			db.logger.Warn("the space of a deleted filter will come back later", "error", err)
		}
	}
}

// tableWriter writes keys, which must come in order, to as many tables as they need.
// After its first error it does nothing, and err holds the error.
type tableWriter struct {
	db     *database
	use    disk.Use
	paths  []string
	writer *sstable.Writer
	size   int64
	value  []byte
	steps  int
	err    error
}

func (db *database) newTables(use disk.Use) *tableWriter { return &tableWriter{db: db, use: use} }

// step counts a moment's work on a list, which may have millions of entries, and now and then lets lookups run.
func (t *tableWriter) step() {
	const stepsPerYield = 1 << 15
	t.steps++
	if t.steps%stepsPerYield == 0 {
		t.db.yielder.YieldIfCrowded(1)
	}
}

func (t *tableWriter) compare(a, b uint64) int {
	t.step()
	return cmp.Compare(a, b)
}

func (t *tableWriter) writeRecords(snapshot *filter.Snapshot) {
	records := snapshot.Records
	slices.SortFunc(records, func(a, b filter.Record) int { return t.compare(a.ID, b.ID) })
	writeUpTo := func(id uint64) {
		for ; len(records) > 0 && records[0].ID <= id; records = records[1:] {
			t.set(key(recordPrefix, records[0].ID), append(newValue(t.value), records[0].Bytes...))
			t.finishIfFull()
		}
	}
	snapshot.Removed.SortFunc(t.compare)
	for id := range snapshot.Removed.All() {
		writeUpTo(id)
		t.write(func(w *sstable.Writer) error { return w.Delete(key(recordPrefix, id)) })
	}
	writeUpTo(math.MaxUint64)
	if snapshot.Header != nil {
		t.set(key(headerPrefix), append(newValue(t.value), snapshot.Header...))
	}
	t.finish()
}

func (t *tableWriter) writePages(snapshot *filter.Snapshot) {
	images := snapshot.Images
	slices.SortFunc(images, func(a, b slab.Image) int { return t.compare(a.Slab.ID, b.Slab.ID) })
	writeUpTo := func(id uint64) {
		for ; len(images) > 0 && images[0].Slab.ID <= id; images = images[1:] {
			t.writeImage(snapshot, images[0])
		}
	}
	snapshot.Released.SortFunc(func(a, b slab.Extent) int { return t.compare(a.ID, b.ID) })
	for extent := range snapshot.Released.All() {
		writeUpTo(extent.ID)
		t.deleteSlab(extent)
	}
	writeUpTo(math.MaxUint64)
	t.finish()
}

// writeImage puts a range deletion under each long run of pages. It hides only
// their older versions, and lets Pebble drop those tables without a compaction.
func (t *tableWriter) writeImage(snapshot *filter.Snapshot, image slab.Image) {
	id := image.Slab.ID
	for pages := image.Pages; len(pages) > 0 && t.err == nil; {
		run := 1 // it must fit in one table
		for run < len(pages) && pages[run] == pages[0]+run && int64(run)*slab.PageSize < t.spaceLeft() {
			run++
		}
		if run*slab.PageSize >= minDroppedSize {
			t.write(func(w *sstable.Writer) error {
				return w.DeleteRange(key(pagePrefix, id, uint64(pages[0])), key(pagePrefix, id, uint64(pages[0]+run)))
			})
		}
		for _, page := range pages[:run] {
			t.set(key(pagePrefix, id, uint64(page)), snapshot.AppendPage(newValue(t.value), image, page))
		}
		t.finishIfFull()
		pages = pages[run:]
	}
}

// deleteSlab deletes a slab's pages. A range deletion for each of a million small filters would slow Pebble down.
func (t *tableWriter) deleteSlab(extent slab.Extent) {
	t.write(func(w *sstable.Writer) error {
		if extent.Size <= slab.PageSize {
			return w.Delete(key(pagePrefix, extent.ID, 0))
		}
		return w.DeleteRange(key(pagePrefix, extent.ID), key(pagePrefix, extent.ID+1))
	})
}

func (t *tableWriter) set(key, value []byte) {
	t.write(func(w *sstable.Writer) error { return w.Set(key, value) })
	t.value, t.size = value, t.size+int64(len(value))
}

func (t *tableWriter) spaceLeft() int64 { return t.db.options.TargetFileSizes[0] - t.size }

func (t *tableWriter) finishIfFull() {
	if t.spaceLeft() <= 0 {
		t.finish()
	}
}

func (t *tableWriter) write(add func(*sstable.Writer) error) {
	if t.err == nil && t.writer == nil {
		t.err = t.start()
	}
	if t.err == nil {
		t.err = add(t.writer)
	}
}

func (t *tableWriter) start() error {
	file, path, err := t.db.createScratch(t.use)
	if err != nil {
		return err
	}
	writable := objstorageprovider.NewFileWritable(vfs.NewSyncingFile(disk.NewTableFile(file, &t.db.yielder), vfs.SyncingFileOptions{BytesPerSync: writeBackSize}))
	t.writer = sstable.NewWriter(writable, t.db.options.MakeWriterOptions(0, t.db.pebble.TableFormat()))
	t.paths = append(t.paths, path)
	return nil
}

// ingest adds all the tables to the database, or none.
func (t *tableWriter) ingest() error {
	t.finish()
	if t.err == nil {
		t.err = t.db.pebble.Ingest(context.Background(), t.paths)
	}
	if t.err != nil {
		t.discard()
	}
	return t.err
}

func (t *tableWriter) discard() {
	for _, path := range t.paths {
		_ = t.db.dir.fs.Remove(path) // any that stays goes at the next start
	}
}

// finish syncs and closes the current table.
func (t *tableWriter) finish() {
	if t.writer != nil {
		t.err, t.writer, t.size = cmp.Or(t.err, t.writer.Close()), nil, 0
	}
}
