package guard

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAuditFindsARowWrittenBehindTheGuardsBack(t *testing.T) {
	w := newWorld(t)
	w.do(w.weir, "GUARD.CONFIG", "f", "AUDIT", 1)
	p := w.process()

	read := p.read(11)
	p.query(11).reply(rows{})
	read.gives(rows{})
	p.read(11).gives(rows{})
	assert.Zero(t, w.info("marks"))

	read = p.read(12)
	p.query(12).reply(rows{12: "unannounced"})
	read.gives(rows{12: "unannounced"})
	w.until(func() bool { return w.info("trusted") == 0 })
	assert.EqualValues(t, 1, w.info("missed"))
}
