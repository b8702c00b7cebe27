package filter

import (
	"errors"
	"fmt"
	"maps"

	"github.com/weir/weir/internal/codec"
)

// In a group one member builds the new filter, and then sends its bytes through
// the log into a successor beside the old one, on every member:
//
//	ClaimRebuild, BeginSuccessor, FillSuccessor..., CarryJournal..., Install
//
// All of that is replicated state, so a member may crash or join at any point.

// Reasons for refusing a ClaimRebuild.
var (
	ErrClaimed = errors.New("another member of the group is rebuilding the key")
	ErrRebuilt = errors.New("the key has just been rebuilt")

	errNoSuccessor = errors.New("the rebuild has no new filter")
)

// Claim says which member of a group runs a rebuild. No other may begin one for that key meanwhile.
type Claim struct {
	Rebuild Rebuild
	Member  uint64
	Job     string
}

// Claim returns the claim on f, which may be nil, if a member of a group is rebuilding it.
func (f *Filter) Claim() (Claim, bool) {
	r := f.rebuild()
	if !r.claimed() {
		return Claim{}, false
	}
	return Claim{Rebuild{f.Key(), r.began}, r.member, r.job}, true
}

// LastClaimed is when a member last claimed f, in Unix milliseconds, or 0. A
// rebuild that succeeds resets it, and so may a restart.
func (f *Filter) LastClaimed() int64 {
	if f == nil || f.extras == nil {
		return 0
	}
	return f.extras.lastClaimed
}

// Claims lists the rebuilds that are running in the group.
func (ks *Keyspace) Claims() (claims []Claim) {
	ks.Read(func(v View) {
		for key := range ks.claims {
			if claim, claimed := v.At(key).Claim(); claimed {
				claims = append(claims, claim)
			}
		}
	})
	return claims
}

// claimedKeys spares Claims a walk over every filter. A claim can end in many
// ways, so its key is not removed then, but when the next one is added.
type claimedKeys map[Key]struct{}

func (c *claimedKeys) add(key Key, names *catalog) {
	maps.DeleteFunc(*c, func(key Key, _ struct{}) bool { return !names.find(key).rebuild().claimed() })
	c.include(key)
}

func (c *claimedKeys) include(key Key) {
	if *c == nil {
		*c = claimedKeys{}
	}
	(*c)[key] = struct{}{}
}

// ClaimRebuild is BeginRebuild, unless another member is rebuilding the key.
type ClaimRebuild struct {
	BeginRebuild
	Member uint64
	Job    string
	// UnlessSince, if not 0, refuses it if a rebuild has ended at or after that Unix millisecond.
	UnlessSince int64
}

func (*ClaimRebuild) op() op { return opClaimRebuild }

func (m *ClaimRebuild) code(c *codec.Codec) {
	m.Key.code(c)
	m.Settings.code(c)
	codec.Int(c, &m.Member)
	c.String(&m.Job)
	codec.Int(c, &m.UnlessSince)
}

func (m *ClaimRebuild) apply(tx *Tx) Result {
	f := tx.At(m.Key)
	if other, claimed := f.Claim(); claimed && other.Member != m.Member {
		return Result{Err: fmt.Errorf("%w: member %s has job %q", ErrClaimed, MemberName(other.Member), other.Job)}
	}
	if f != nil && m.UnlessSince != 0 {
		if last, _ := f.Rebuilt(); last.Time >= m.UnlessSince {
			return Result{Err: ErrRebuilt}
		}
	}
	result := m.BeginRebuild.apply(tx)
	if result.Err == nil {
		f = tx.At(m.Key)
		r := f.rebuild()
		r.phase, r.member, r.job = phaseClaimed, m.Member, m.Job
		if tx.entry.Rules >= SecondLevel {
			r.memoryLimit = tx.entry.MemoryLimit
		}
		f.extras.lastClaimed = tx.now
		tx.ks.claims.add(m.Key, &tx.ks.catalog)
	}
	return result
}

// changeRebuild returns the state of a rebuild that must be in that phase, and lists its filter as changed.
func (tx *Tx) changeRebuild(rebuild Rebuild, phase rebuildPhase) (*rebuildState, error) {
	f, err := tx.Rebuilding(rebuild)
	if err != nil {
		return nil, err
	}
	if f.rebuild().phase != phase {
		return nil, errNoSuccessor
	}
	tx.ks.changes.add(f)
	return f.rebuild(), nil
}

// BeginSuccessor makes room for a rebuild's new filter, with all its bytes zero.
type BeginSuccessor struct {
	Rebuild Rebuild
	Header  []byte
}

func (*BeginSuccessor) op() op { return opBeginSuccessor }

func (m *BeginSuccessor) code(c *codec.Codec) {
	m.Rebuild.code(c)
	c.Bytes(&m.Header)
}

func (m *BeginSuccessor) apply(tx *Tx) Result {
	r, err := tx.changeRebuild(m.Rebuild, phaseClaimed)
	if err == nil {
		err = r.beginSuccessor(&tx.ks.memory.pool, tx.At(m.Rebuild.Key).kind, m.Header)
	}
	return Result{Err: err}
}

// FillSuccessor stores some of the new filter's bytes, within one layer.
type FillSuccessor struct {
	Rebuild Rebuild
	Offset  uint64
	Bytes   []byte
}

func (*FillSuccessor) op() op { return opFillSuccessor }

func (m *FillSuccessor) code(c *codec.Codec) {
	m.Rebuild.code(c)
	codec.Int(c, &m.Offset)
	c.Bytes(&m.Bytes)
}

func (m *FillSuccessor) apply(tx *Tx) Result {
	r, err := tx.changeRebuild(m.Rebuild, phaseFilling)
	if err != nil {
		return Result{Err: err}
	}
	s, offset := r.successor.locate(m.Offset)
	if s == nil || len(m.Bytes) > len(s.Bytes[offset:]) {
		return Result{Err: ErrChunkOffset}
	}
	s.Write(offset, m.Bytes)
	return Result{}
}

// CarryJournal does part of an Install's work ahead of time: it adds up to
// Count of the journal's items to the successor. Its result's N is how many are left.
type CarryJournal struct {
	Rebuild     Rebuild
	From, Count uint64
}

func (*CarryJournal) op() op { return opCarryJournal }

func (m *CarryJournal) code(c *codec.Codec) {
	m.Rebuild.code(c)
	codec.Int(c, &m.From)
	codec.Int(c, &m.Count)
}

func (m *CarryJournal) apply(tx *Tx) Result {
	r, err := tx.changeRebuild(m.Rebuild, phaseFilling)
	if err == nil {
		_, err = tx.rebuildAt(m.Rebuild, m.From)
	}
	if err != nil {
		return Result{Err: err}
	}
	end := m.From + min(m.Count, r.journal.end-m.From)
	err = tx.carry(&r.journal, m.From, end, r.successor)
	return Result{N: int64(r.journal.end - end), Err: err}
}
