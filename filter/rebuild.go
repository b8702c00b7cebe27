package filter

import (
	"errors"

	"github.com/weir/weir/internal/codec"
	"github.com/weir/weir/internal/murmur"
)

// ErrRebuildEnded means that a rebuild no longer belongs to the filter at its key.
var ErrRebuildEnded = errors.New("the key was deleted, renamed, replaced, flushed or expired, " +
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
}

func (r *Rebuilt) code(c *codec.Codec) {
	c.String(&r.Job)
	codec.Int(c, &r.Items)
	codec.Int(c, &r.Time)
	codec.Int(c, &r.Millis)
}

// Rebuilt returns the rebuild that made the filter, if one did.
func (f *Filter) Rebuilt() (Rebuilt, bool) {
	if r := f.readRare().rebuilt; r != nil {
		return *r, true
	}
	return Rebuilt{}, false
}

// MayOutdateExports reports whether the filter has taken adds that the next
// rebuild would keep only if its source has them.
func (f *Filter) MayOutdateExports() bool { return f.addedTo && f.state != Unbuilt }

// Rebuilding returns the filter that r would replace.
func (v View) Rebuilding(r Rebuild) (*Filter, error) {
	if f := v.At(r.Key); f != nil {
		if j := f.readRare().journal; j != nil && j.rebuild == r.Began && r.Began != 0 {
			return f, nil
		}
	}
	return nil, ErrRebuildEnded
}

// Journaled is the number of adds that the filter's rebuild has to carry so far.
func (f *Filter) Journaled() uint64 { return f.rare.journal.end }

// ReadJournal fills hashes with those adds from a position on, and returns the part that it filled.
func (f *Filter) ReadJournal(hashes []murmur.Hash, from uint64) []murmur.Hash {
	return f.rare.journal.read(hashes, from)
}

func (f *Filter) endRebuild() {
	if f.state == Unbuilt {
		f.rare.journal.rebuild = 0
		f.rare.journal.dropClaim()
	} else {
		f.dropJournal()
	}
}

// BeginRebuild starts journaling a key's adds, ending any rebuild before it,
// and counts the entry's index. A missing key becomes an unbuilt filter.
type BeginRebuild struct {
	Key      Key
	Settings Settings
	// DeclareOnly does no more than create the unbuilt filter.
	DeclareOnly bool
}

func (*BeginRebuild) op() op { return opBeginRebuild }

func (m *BeginRebuild) code(c *codec.Codec) {
	m.Key.code(c)
	m.Settings.code(c)
	c.Bool(&m.DeclareOnly)
}

func (m *BeginRebuild) apply(tx *Tx) Result {
	f := tx.At(m.Key)
	err := f.Check(m.Settings.Kind)
	if f == nil {
		if f, err = tx.create(m.Key, m.Settings); err == nil {
			f.state, f.writeRare().journal = Unbuilt, new(journal)
		}
	}
	if err != nil || m.DeclareOnly {
		return Result{Err: err}
	}
	f.endRebuild()
	rare := f.writeRare()
	if rare.journal == nil {
		rare.journal = new(journal)
	}
	rare.journal.rebuild, rare.journal.refused = tx.Index(), false
	if rare.rebuilt != nil {
		rare.rebuilt.Job = ""
	}
	tx.ks.unsaved.add(f)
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
	f, err := tx.journalAt(m.Rebuild, m.Before)
	if err == nil && f.state != Unbuilt {
		f.rare.journal.trim(m.Before)
		tx.ks.unsaved.add(f)
	}
	return Result{Err: err}
}

func (v View) journalAt(r Rebuild, position uint64) (*Filter, error) {
	f, err := v.Rebuilding(r)
	if err == nil && (position < f.rare.journal.start || position > f.rare.journal.end) {
		err = errors.New("the journal does not hold that position")
	}
	return f, err
}

// EndRebuild gives up a rebuild.
type EndRebuild struct{ Rebuild Rebuild }

func (*EndRebuild) op() op { return opEndRebuild }

func (m *EndRebuild) code(c *codec.Codec) { m.Rebuild.code(c) }

func (m *EndRebuild) apply(tx *Tx) Result {
	if f, err := tx.Rebuilding(m.Rebuild); err == nil {
		f.endRebuild()
		tx.ks.unsaved.add(f)
	}
	return Result{}
}

// Install completes a rebuild: it adds the rest of the journal to a staged
// filter, and swaps that in. No add can fall between the two.
type Install struct {
	Rebuild Rebuild
	// Staged is 0 for the successor of a claimed rebuild.
	Staged uint64
	// Carried is how much of the journal the staged filter held when it was stored.
	Carried uint64
	// MemoryLimit is the staged filter's own.
	MemoryLimit int64
	Rebuilt     Rebuilt
}

func (*Install) op() op { return opInstall }

func (m *Install) code(c *codec.Codec) {
	m.Rebuild.code(c)
	codec.Int(c, &m.Staged)
	codec.Int(c, &m.Carried)
	codec.Int(c, &m.MemoryLimit)
	m.Rebuilt.code(c)
}

func (m *Install) apply(tx *Tx) Result {
	old, err := tx.journalAt(m.Rebuild, m.Carried)
	if err != nil {
		return Result{Err: err}
	}
	j, take := old.rare.journal, tx.takeStaged
	if m.Staged == 0 {
		take = tx.takeSuccessor
	}
	f, err := take(m)
	if err != nil {
		return Result{Err: err}
	}
	rebuilt := m.Rebuilt
	rebuilt.Time = tx.now
	f.writeRare().rebuilt = &rebuilt
	f.deadline, f.trusted, f.addedTo = old.deadline, !j.refused, j.end > 0
	tx.put(m.Rebuild.Key, f)
	return Result{}
}

func (tx *Tx) takeStaged(m *Install) (*Filter, error) {
	staged, j := tx.ks.staged[m.Staged], tx.At(m.Rebuild.Key).rare.journal
	if staged == nil {
		panic("the log installs a staged filter that is not stored")
	}
	staged.pool.Limit = m.MemoryLimit
	err := tx.carry(j, m.Carried+staged.caughtUp, j.end, staged.filter)
	f := staged.adopt()
	if err != nil {
		tx.ks.destroy(f)
	}
	return f, err
}

// AbandonRebuilds ends recovery by freeing what the rebuilds of the last run had built.
func (ks *Keyspace) AbandonRebuilds() error {
	var entry Entry
	ks.Each(func(_ View, f *Filter) {
		if j := f.readRare().journal; j != nil && j.rebuild != 0 {
			entry.Mutations = append(entry.Mutations, &EndRebuild{Rebuild{f.Key(), j.rebuild}})
		}
	})
	for _, staged := range ks.staged {
		staged.Close()
	}
	if len(entry.Mutations) == 0 {
		return nil
	}
	return ks.Commit(&entry, nil)
}
