package lease

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// rejected checks items that a trusted filter lacks.
func (r *rig) rejected(token string, items ...string) []Verdict {
	var list [][]byte
	for _, item := range items {
		list = append(list, []byte(item))
	}
	verdicts := make([]Verdict, len(items))
	r.Check(r.caller("k", token), list, make([]bool, len(items)), verdicts)
	return verdicts
}

func TestOneRejectionInSoManyIsAudited(t *testing.T) {
	r := newRig(t, DefaultLimits)
	var audited []int
	for i := 1; i <= 3500; i++ {
		if r.rejected("t", strconv.Itoa(i))[0] == Load {
			audited = append(audited, i)
		}
	}
	assert.Equal(t, []int{1000, 2000, 3000}, audited)
	assert.Equal(t, [Busy + 1]uint64{Absent: 3497, Load: 3}, r.stats("k").Verdicts)
}

func TestAuditCountsOnlyRejectionsInABatch(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.config.Audit = 2
	verdicts := make([]Verdict, 4)
	r.Check(r.caller("k", "t"), [][]byte{{'a'}, {'b'}, {'c'}, {'d'}}, []bool{false, true, false, false}, verdicts)
	assert.Equal(t, []Verdict{Absent, Load, Load, Absent}, verdicts)
	assert.Equal(t, []Verdict{Load, Absent}, r.rejected("t", "e", "f"))
	r.recount(t)
}

func TestAuditsAreFewAndLeaveNoMarks(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.config.Audit = 1
	audits := 0
	for i := range 10_000 {
		if item := strconv.Itoa(i); r.rejected("t", item)[0] == Load {
			audits += r.missing("k", "t", item)
		}
		r.pass(time.Millisecond)
	}
	assert.Equal(t, 43, audits, "four at once, and then four a second")
	assert.Zero(t, r.stats("k").Marks)
	assert.Zero(t, r.stats("k").FalsePositiveRate())
	r.recount(t)
}

func TestFloodOfOneItemIsAuditedOnce(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.config.Audit = 1
	assert.Equal(t, []Verdict{Load}, r.rejected("t", "x"))
	r.missing("k", "t", "x")
	r.pass(r.config.MissingTTL - 1)
	assert.Equal(t, []Verdict{Absent}, r.rejected("t", "x"))
	r.pass(1)
	assert.Equal(t, []Verdict{Load}, r.rejected("t", "x"))
}

func TestAuditMakesNobodyWaitOrBackOff(t *testing.T) {
	r := newRig(t, DefaultLimits)
	r.config.Audit, r.config.MaxLoads = 1, 2
	assert.Equal(t, []Verdict{Load, Absent}, r.rejected("auditor", "x", "x"))
	assert.Equal(t, []Verdict{Absent, Absent}, r.rejected("other", "x", "y"))
	assert.Equal(t, Load, r.check("k", "reader", "row"), "audits leave room")
	r.recount(t)

	full := newRig(t, Limits{Counts: DefaultLimits.Counts})
	full.config.Audit = 1
	assert.Equal(t, []Verdict{Absent}, full.rejected("auditor", "x"))
}
