package filter

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weir/weir/internal/codec"
)

// A key is declared while some member's configuration gives it a source. A lone
// server counts as member 0. Apply keeps one invariant for such a key: it always
// holds a filter, and one that is not known to be complete is unbuilt. So the very
// entry that removes or overwrites it leaves a filter that answers "maybe".
//
// Members' files may differ, as they do while a change is rolled out. The latest
// change is then the one in force, and only the members that share it rebuild.

// ErrUndeclared means that no member's configuration declares the key.
var ErrUndeclared = errors.New("the key has no source: declare it in the file given to weir serve --config")

// Declaration is what one member's configuration says of a key. It grows by tagged sections.
type Declaration struct {
	// Settings are those of the unbuilt filter that stands in for a missing one.
	// It is created whatever the memory limit, so its capacity must be small.
	Settings Settings
	// Source is a digest of what the source reads.
	Source string
	// Live means that the source is read afresh by each rebuild, as an export is not.
	Live   bool
	Follow Follow
}

func (d *Declaration) code(c *codec.Codec) {
	d.Settings.code(c)
	c.String(&d.Source)
	c.Bool(&d.Live)
	d.Follow.code(c)
}

// Declared is the state of a declared key. It belongs to the name, and outlasts a flush.
type Declared struct {
	// Declaration is the one in force.
	Declaration
	// Invalidated is the index of the entry that last made the filter unbuilt.
	Invalidated uint64
	// Requested is the index of a RequestRebuild that no rebuild has followed, or 0.
	Requested uint64

	members  map[uint64]Declaration
	follower uint64 // as in Followed
}

func (d *Declared) code(c *codec.Codec) {
	d.Declaration.code(c)
	codec.Int(c, &d.Invalidated)
	codec.Int(c, &d.Requested)
	codec.Int(c, &d.follower)
	if c.Decoding() {
		d.members = map[uint64]Declaration{}
	}
	members := d.Members()
	codec.List(c, &members, func(member *uint64) {
		codec.Int(c, member)
		declaration := d.members[*member]
		declaration.code(c)
		if c.Decoding() {
			d.members[*member] = declaration
		}
	})
}

// Members lists those that declare the key, in order.
func (d *Declared) Members() []uint64 { return slices.Sorted(maps.Keys(d.members)) }

// By returns a member's own declaration. The receiver may be nil.
func (d *Declared) By(member uint64) (declaration Declaration, declares bool) {
	if d != nil {
		declaration, declares = d.members[member]
	}
	return declaration, declares
}

// Disputed reports whether the members declare different sources. The receiver may be nil.
func (d *Declared) Disputed() bool { return d != nil && d.declaring(d.Source) < len(d.members) }

// declaring counts the members that declare a source.
func (d *Declared) declaring(source string) (count int) {
	for _, declaration := range d.members {
		if declaration.Source == source {
			count++
		}
	}
	return count
}

// Declared returns the state of a declared key, or nil. It is valid while the view is open.
func (v View) Declared(key Key) *Declared { return v.ks.header.declared[key] }

// DeclaredKeys lists the declared keys, in order.
func (v View) DeclaredKeys() []Key { return sortedKeys(v.ks.header.declared) }

// Declare records a member's declaration of a key. If that changes what the
// filter is built from, the filter is unbuilt until its next rebuild.
type Declare struct {
	Key         Key
	Member      uint64
	Declaration Declaration
}

func (*Declare) op() op { return opDeclare }

func (m *Declare) level() Level { return max(SecondLevel, m.Declaration.Settings.level()) }

func (m *Declare) code(c *codec.Codec) {
	m.Key.code(c)
	codec.Int(c, &m.Member)
	m.Declaration.code(c)
}

func (m *Declare) apply(tx *Tx) Result {
	if _, err := m.Declaration.Settings.Size(); err != nil {
		return Result{Err: err}
	}
	if tx.At(m.Key).Window() != 0 {
		return Result{Err: fmt.Errorf("%.64q: %w", m.Key.Name, ErrDeclareWindow)}
	}
	defer tx.reviewFollower(m.Key)
	d := tx.Declared(m.Key)
	if d == nil {
		m.applyFirst(tx)
		return Result{}
	}
	// A member that restarts or joins with a file that has been superseded brings no change.
	source := m.Declaration.Source
	before, declared := d.members[m.Member]
	isChange := declared && before.Source != source || !declared && d.declaring(source) == 0
	d.members[m.Member] = m.Declaration
	if isChange || source == d.Source {
		tx.enforce(m.Key, m.Declaration)
	}
	return Result{}
}

// applyFirst declares a key that no member declares. A filter of the other kind
// is more likely a slip in the file than the filter meant, and is left alone.
func (m *Declare) applyFirst(tx *Tx) {
	tx.ks.header.setDeclared(m.Key, &Declared{Declaration: m.Declaration, members: map[uint64]Declaration{m.Member: m.Declaration}}, tx.now)
	switch f := tx.At(m.Key); {
	case f == nil:
		tx.standIn(m.Key, false)
	case f.kind == m.Declaration.Settings.Kind && !f.satisfies(m.Declaration):
		tx.invalidateForNewSource(f)
	}
}

// satisfies reports whether a filter that has just been declared can count as complete.
func (f *Filter) satisfies(d Declaration) bool {
	rebuilt, isRebuilt := f.Rebuilt()
	switch {
	case !isRebuilt, d.Settings.Fold && !f.folds():
		return false
	case rebuilt.Source == "":
		// Its source was not recorded. It is rebuilt to be sure, unless the export could not do that.
		return !d.Live && f.addedTo
	}
	return rebuilt.Source == d.Source && (f.trusted || !d.Live)
}

// enforce makes a declaration the one in force.
func (tx *Tx) enforce(key Key, declaration Declaration) {
	d := tx.Declared(key)
	isNewSource := d.Source != declaration.Source
	d.Declaration = declaration
	switch f := tx.At(key); {
	case isNewSource:
		tx.invalidateForNewSource(f)
	case declaration.Settings.Fold && f.Is(declaration.Settings.Kind) && !f.folds(): // it would reject the other spellings
		tx.invalidate(f, false)
	}
}

// Undeclare withdraws a member's declaration. After the last one the filter is an ordinary
// key. It stays as it is, unless it followed a table, whose writers tell it of no row.
type Undeclare struct {
	Key    Key
	Member uint64
}

func (*Undeclare) op() op { return opUndeclare }

func (*Undeclare) level() Level { return SecondLevel }

func (m *Undeclare) code(c *codec.Codec) {
	m.Key.code(c)
	codec.Int(c, &m.Member)
}

func (m *Undeclare) apply(tx *Tx) Result {
	d := tx.Declared(m.Key)
	if d == nil {
		return Result{}
	}
	defer tx.reviewFollower(m.Key)
	delete(d.members, m.Member)
	switch {
	case len(d.members) == 0:
		tx.invalidateFollowed(m.Key)
		delete(tx.ks.header.declared, m.Key)
		tx.removeIfSlotIsAbsent(m.Key)
	case d.declaring(d.Source) == 0:
		tx.enforce(m.Key, d.members[d.Members()[0]])
	}
	return Result{}
}

// RequestRebuild asks the members that declare a key for a rebuild, while its filter goes on serving.
type RequestRebuild struct{ Key Key }

func (*RequestRebuild) op() op { return opRequestRebuild }

func (*RequestRebuild) level() Level { return SecondLevel }

func (m *RequestRebuild) code(c *codec.Codec) { m.Key.code(c) }

func (m *RequestRebuild) apply(tx *Tx) Result {
	d := tx.Declared(m.Key)
	if d == nil {
		return Result{Err: ErrUndeclared}
	}
	d.Requested = tx.Index()
	return Result{}
}
