package filter

import (
	"errors"
	"fmt"
	"maps"
	"math"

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

// Claim says who runs a rebuild in a group.
type Claim struct {
	Rebuild Rebuild
	Member  uint64
	Job     string
}

// claim is what a journal knows of that.
type claim struct {
	member    uint64
	job       string
	successor *Filter
	// What a decoded claim makes its successor from.
	successorState []byte
}

func (cl *claim) code(c *codec.Codec) {
	codec.Int(c, &cl.member)
	c.String(&cl.job)
	if !c.Decoding() && cl.successor != nil {
		state := cl.successor.body.AppendState(nil)
		c.Bytes(&state)
	} else {
		c.Bytes(&cl.successorState)
	}
}

func (j *journal) successor() *Filter {
	if j == nil || j.claim == nil {
		return nil
	}
	return j.claim.successor
}

func (j *journal) dropClaim() {
	if f := j.successor(); f != nil {
		f.release()
	}
	j.claim = nil
}

// Claim returns the claim on f, which may be nil, if a member of a group is rebuilding it.
func (f *Filter) Claim() (Claim, bool) {
	if f == nil {
		return Claim{}, false
	}
	j := f.readRare().journal
	if j == nil || j.claim == nil {
		return Claim{}, false
	}
	return Claim{Rebuild{f.Key(), j.rebuild}, j.claim.member, j.claim.job}, true
}

// LastClaimed is when that last happened, in Unix milliseconds, or 0. A rebuild that succeeds resets it, and so may a restart.
func (f *Filter) LastClaimed() int64 {
	if f == nil {
		return 0
	}
	return f.readRare().claimed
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

func (ks *Keyspace) noteClaim(f *Filter) {
	if _, claimed := f.Claim(); !claimed {
		return
	}
	if ks.claims == nil {
		ks.claims = map[Key]struct{}{}
	}
	maps.DeleteFunc(ks.claims, func(key Key, _ struct{}) bool {
		_, claimed := ks.find(key).Claim()
		return !claimed
	})
	ks.claims[f.Key()] = struct{}{}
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
		f.rare.journal.claim, f.rare.claimed = &claim{member: m.Member, job: m.Job}, tx.now
		tx.ks.noteClaim(f)
	}
	return result
}

// claimed returns a rebuild's old filter and its claim, which are about to change.
func (tx *Tx) claimed(r Rebuild, needsSuccessor bool) (*Filter, *claim, error) {
	f, err := tx.Rebuilding(r)
	if err != nil {
		return nil, nil, err
	}
	cl := f.rare.journal.claim
	if cl == nil || needsSuccessor != (cl.successor != nil) {
		return nil, nil, errNoSuccessor
	}
	tx.ks.unsaved.add(f)
	return f, cl, nil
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
	old, cl, err := tx.claimed(m.Rebuild, false)
	if err != nil {
		return Result{Err: err}
	}
	body, err := old.kind.restore(&tx.ks.pool, m.Header)
	if err == nil {
		cl.successor = &Filter{body: body, kind: old.kind}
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
	_, cl, err := tx.claimed(m.Rebuild, true)
	if err != nil {
		return Result{Err: err}
	}
	s, offset := cl.successor.locate(m.Offset)
	if s == nil || len(m.Bytes) > len(s.Bytes[offset:]) {
		return Result{Err: ErrChunkOffset}
	}
	s.Write(offset, m.Bytes)
	return Result{}
}

// CarryJournal does part of an Install's work ahead of time: it adds up to
// Count of the journal's items to the successor. It counts those that are left.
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
	old, cl, err := tx.claimed(m.Rebuild, true)
	if err == nil {
		_, err = tx.journalAt(m.Rebuild, m.From)
	}
	if err != nil {
		return Result{Err: err}
	}
	j := old.rare.journal
	end := m.From + min(m.Count, j.end-m.From)
	return Result{N: int64(j.end - end), Err: tx.carry(j, m.From, end, cl.successor)}
}

// takeSuccessor completes a claimed rebuild's new filter, which is then the caller's.
func (tx *Tx) takeSuccessor(m *Install) (*Filter, error) {
	if err := (&CarryJournal{m.Rebuild, m.Carried, math.MaxUint64}).apply(tx).Err; err != nil {
		return nil, err
	}
	cl := tx.At(m.Rebuild.Key).rare.journal.claim
	f := cl.successor
	cl.successor = nil
	return f, nil
}
