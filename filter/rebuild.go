package filter

import (
	"errors"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/murmur"
)

// ErrRebuildEnded means that a rebuild no longer belongs to the filter at its key.
var ErrRebuildEnded = errors.New("the key was deleted, renamed, replaced, flushed, expired or found incomplete, " +
	"there was no memory to keep the items added meanwhile, or another member of the group ended the rebuild")

// Rebuild names a running rebuild by its key and the entry that began it.
type Rebuild struct {
	Key   Key
	Began uint64
}

func (r *Rebuild) code(c *codec.Codec) {
	r.Key.code(c)
	codec.Int(c, &r.Began)
}

// Rebuilt describes the rebuild that made a filter.
type Rebuilt struct {
	// Job is empty once another rebuild has begun, as that may reuse the name.
	Job    string
	Items  uint64
	Time   int64 // Unix milliseconds
	Millis int64 // that it took
	// Source is a digest of what was read, if the job gave one.
	Source string
	// Missed counts the source's items that the old filter lacked.
	Missed uint64
	// Stored is the new filter's count with only the source in it.
	Stored uint64
}

func (r *Rebuilt) code(c *codec.Codec) {
	c.String(&r.Job)
	codec.Int(c, &r.Items)
	codec.Int(c, &r.Time)
	codec.Int(c, &r.Millis)
	if c.Section("source", r.level() >= SecondLevel) {
		c.String(&r.Source)
		codec.Int(c, &r.Missed)
		codec.Int(c, &r.Stored)
	}
}

func (r *Rebuilt) level() Level {
	if r.Source != "" || r.Missed != 0 || r.Stored != 0 {
		return SecondLevel
	}
	return ReleasedLevel
}

// Rebuilt returns the rebuild that made the filter, if one did.
func (f *Filter) Rebuilt() (Rebuilt, bool) {
	if f.extras == nil || f.extras.rebuilt == nil {
		return Rebuilt{}, false
	}
	return *f.extras.rebuilt, true
}

// MayOutdateExports reports whether the filter has taken adds that the next
// rebuild would keep only if its source has them.
func (f *Filter) MayOutdateExports() bool {
	if f.state == Unbuilt {
		return f.rebuild().lostAdds
	}
	return f.addedTo
}

// Rebuilding returns the filter that r would replace.
func (v View) Rebuilding(r Rebuild) (*Filter, error) {
	f := v.At(r.Key)
	if state := f.rebuild(); state.running() && state.began == r.Began {
		return f, nil
	}
	return nil, ErrRebuildEnded
}

// Journaled is the number of adds that the filter's rebuild has to carry so far.
func (f *Filter) Journaled() uint64 { return f.rebuild().journal.end }

// ReadJournal fills hashes with those adds from a position on, and returns the part that it filled.
func (f *Filter) ReadJournal(hashes []murmur.Hash, from uint64) []murmur.Hash {
	return f.rebuild().journal.read(hashes, from)
}

// endRebuild gives up any rebuild. An unbuilt filter keeps its journal, for the next one.
func (f *Filter) endRebuild() {
	if f.state == Unbuilt {
		f.rebuild().stop()
	} else {
		f.dropRebuild()
	}
}

func (f *Filter) dropRebuild() {
	if r := f.rebuild(); r != nil {
		r.free()
		f.extras.rebuild = nil
	}
}

// journalAdds appends items to f's journal, if it keeps one. Short of memory it
// gives up the rebuild instead, unless f is unbuilt and the journal is all that it has.
func (tx *Tx) journalAdds(f *Filter, items [][]byte) error {
	r := f.rebuild()
	if r == nil {
		return nil
	}
	memory := &tx.ks.memory
	limit := memory.pool.Limit
	if r.memoryLimit != 0 {
		memory.pool.Limit += max(0, r.memoryLimit-tx.entry.MemoryLimit)
	}
	err := r.journal.append(&memory.pool, items)
	memory.pool.Limit = limit
	if err != nil && f.state != Unbuilt {
		f.endRebuild()
		return nil
	}
	return err
}

// carry adds the journal's items between two positions to f.
func (tx *Tx) carry(j *journal, from, end uint64, f *Filter) (err error) {
	var added [len(tx.hashes)]bool
	for ; from < end && err == nil; from += uint64(len(added)) {
		hashes := j.read(tx.hashes[:min(end-from, uint64(len(added)))], from)
		_, err = f.body.AddHashes(hashes, added[:len(hashes)])
		tx.ks.worked(len(hashes))
	}
	return err
}

// BeginRebuild starts journaling a key's adds, and ends any rebuild before it. Its result's
// N is the entry's index, which names the [Rebuild]. A missing key becomes an unbuilt filter.
type BeginRebuild struct {
	Key      Key
	Settings Settings
	// DeclareOnly does no more than create the unbuilt filter.
	DeclareOnly bool
}

func (*BeginRebuild) op() op { return opBeginRebuild }

func (m *BeginRebuild) level() Level { return m.Settings.level() }

func (m *BeginRebuild) code(c *codec.Codec) {
	m.Key.code(c)
	m.Settings.code(c)
	c.Bool(&m.DeclareOnly)
}

func (m *BeginRebuild) apply(tx *Tx) Result {
	f := tx.At(m.Key)
	if f.Window() != 0 {
		return Result{Err: errRebuildWindow}
	}
	err := f.Check(m.Settings.Kind)
	if f == nil {
		f, err = tx.create(m.Key, m.Settings)
		if err == nil {
			f.state, f.ensureExtras().rebuild = Unbuilt, new(rebuildState)
		}
	}
	if err != nil || m.DeclareOnly {
		return Result{Err: err}
	}
	f.endRebuild()
	tx.dropStreamedAdds(f)
	if f.rebuild() == nil {
		f.ensureExtras().rebuild = new(rebuildState)
	}
	r := f.rebuild()
	r.phase, r.began, r.addRefused = phaseStaging, tx.Index(), false
	if m.Settings.Fold {
		tx.foldRebuild(f)
	}
	if f.extras.rebuilt != nil {
		f.extras.rebuilt.Job = ""
	}
	if d := tx.Declared(m.Key); d != nil {
		d.Requested = 0
	}
	tx.ks.changes.add(f)
	return Result{N: int64(tx.Index())}
}

// TrimJournal frees the adds before a position, which the rebuild has taken
// over. An unbuilt filter keeps them, in case the rebuild fails.
type TrimJournal struct {
	Rebuild Rebuild
	Before  uint64
}

func (*TrimJournal) op() op { return opTrimJournal }

func (m *TrimJournal) code(c *codec.Codec) {
	m.Rebuild.code(c)
	codec.Int(c, &m.Before)
}

func (m *TrimJournal) apply(tx *Tx) Result {
	r, err := tx.rebuildAt(m.Rebuild, m.Before)
	if err != nil {
		return Result{Err: err}
	}
	if f := tx.At(m.Rebuild.Key); f.state != Unbuilt {
		r.journal.trim(m.Before)
		tx.ks.changes.add(f)
	}
	return Result{}
}

var errNotJournaled = errors.New("the journal does not hold that position")

// rebuildAt returns a running rebuild's state, if its journal can be read from that position.
func (v View) rebuildAt(rebuild Rebuild, position uint64) (*rebuildState, error) {
	f, err := v.Rebuilding(rebuild)
	if err != nil {
		return nil, err
	}
	r := f.rebuild()
	if position < r.journal.start || position > r.journal.end {
		return nil, errNotJournaled
	}
	return r, nil
}

// EndRebuild gives up a rebuild.
type EndRebuild struct{ Rebuild Rebuild }

func (*EndRebuild) op() op { return opEndRebuild }

func (m *EndRebuild) code(c *codec.Codec) { m.Rebuild.code(c) }

func (m *EndRebuild) apply(tx *Tx) Result {
	if f, err := tx.Rebuilding(m.Rebuild); err == nil {
		f.endRebuild()
		tx.ks.changes.add(f)
	}
	return Result{}
}

// Install completes a rebuild: it adds the rest of the journal to the new
// filter, and swaps that in. No add can fall between the two.
type Install struct {
	Rebuild Rebuild
	// Staged is the id of a lone server's new filter. A group's is the rebuild's successor.
	Staged uint64
	// Carried is how much of the journal the new filter's stored form holds.
	Carried uint64
	// MemoryLimit is the staged filter's own.
	MemoryLimit int64
	Rebuilt     Rebuilt
}

func (*Install) op() op { return opInstall }

func (m *Install) level() Level { return m.Rebuilt.level() }

func (m *Install) code(c *codec.Codec) {
	m.Rebuild.code(c)
	codec.Int(c, &m.Staged)
	codec.Int(c, &m.Carried)
	codec.Int(c, &m.MemoryLimit)
	m.Rebuilt.code(c)
}

func (m *Install) apply(tx *Tx) Result {
	r, err := tx.rebuildAt(m.Rebuild, m.Carried)
	if err != nil {
		return Result{Err: err}
	}
	// A member that lags can begin a rebuild without knowing that the key is followed.
	if d := tx.Declared(m.Rebuild.Key); d != nil && d.IsFollowed() && d.Source != m.Rebuilt.Source {
		return Result{Err: ErrFollowed}
	}
	var f *Filter
	switch r.phase {
	case phaseStaging:
		f, err = m.completeStaged(tx, r)
	case phaseFilling:
		f, err = m.completeSuccessor(tx, r)
	default:
		err = errNoSuccessor
	}
	if err != nil {
		return Result{Err: err}
	}
	rebuilt := m.Rebuilt
	rebuilt.Time = tx.now
	f.ensureExtras().rebuilt = &rebuilt
	f.setFolding(tx.At(m.Rebuild.Key).successorFolding())
	f.deadline, f.trusted, f.addedTo = tx.At(m.Rebuild.Key).deadline, !r.addRefused, r.journal.end > 0
	tx.put(m.Rebuild.Key, f)
	return Result{}
}

// completeStaged adds the rest of the journal to a lone server's new filter, which is then the caller's.
func (m *Install) completeStaged(tx *Tx, r *rebuildState) (*Filter, error) {
	if m.Staged == 0 {
		return nil, errNoSuccessor
	}
	staged := tx.ks.staging.stored[m.Staged]
	if staged == nil {
		panic("the log installs a staged filter that is not stored")
	}
	staged.pool.Limit = m.MemoryLimit
	err := tx.carry(&r.journal, m.Carried+staged.caughtUp, r.journal.end, staged.filter)
	f := tx.ks.staging.adopt(staged)
	if err != nil {
		tx.ks.destroy(f)
		return nil, err
	}
	return f, nil
}

// completeSuccessor does the same for a group's new filter.
func (m *Install) completeSuccessor(tx *Tx, r *rebuildState) (*Filter, error) {
	tx.ks.changes.add(tx.At(m.Rebuild.Key)) // a carry that fails has still changed the successor
	if err := tx.carry(&r.journal, m.Carried, r.journal.end, r.successor); err != nil {
		return nil, err
	}
	return r.takeSuccessor(), nil
}

// AbandonRebuilds ends recovery by freeing what the rebuilds of the last run had built.
func (ks *Keyspace) AbandonRebuilds() error {
	var entry Entry
	ks.Each(func(_ View, f *Filter) {
		if r := f.rebuild(); r.running() {
			entry.Mutations = append(entry.Mutations, &EndRebuild{Rebuild{f.Key(), r.began}})
		}
	})
	for _, staged := range ks.staging.stored {
		staged.Close()
	}
	if len(entry.Mutations) == 0 {
		return nil
	}
	return ks.Commit(&entry, nil)
}
