package script

import (
	"context"
	"errors"
)

// docs/scripts.md states these limits. They decide where a stored script stops, so they must not change.
const (
	MaxSourceSize = 64 << 10
	// MaxSteps bounds a script's time. A step is one instruction, or about as much work in a library.
	MaxSteps = 10_000_000
	// maxBytes bounds all that a script allocates, whether or not it keeps it.
	maxBytes = 64 << 20

	maxSyntaxDepth    = 400
	maxCallDepth      = 256
	maxProtectedDepth = 16
	maxValueDepth     = 1000 // of a reply or of JSON
	maxResults        = 8000 // of one library function, as in Redis
	stackSlots        = 32 << 10
)

// What things cost, in steps.
const (
	libraryCallCost = 2
	numberTextCost  = 20 // to format or parse a number
	errorCost       = 100
	commandCost     = 20
	logCost         = 10_000
	seriesCost      = 1000 // for a logarithm or a power
	// A step copies, hashes or compares this many bytes.
	bytesPerStep = 16
)

// What things take, in bytes.
const (
	slotSize    = 32 // of a table's array, with its room to grow
	fieldSize   = 256
	tableSize   = 256
	closureSize = 128
)

const (
	// A brief run may use this fraction of the limits, which takes about a millisecond.
	briefShare = 256
	// stepsPerPause is how often the host gets to let others run.
	stepsPerPause = 4096
)

var (
	// ErrNotBrief ends a brief run that needs more.
	ErrNotBrief = errors.New("the script is not brief")

	errSteps = errors.New("the script took more than 10 million steps")
	errBytes = errors.New("the script allocated more than 64 MiB")
)

// A budget is what one run has used.
type budget struct {
	steps, bytes int
	nextPause    int
}

// spend comes before the work that it counts, unless that is known to be small.
func (m *machine) spend(steps int) {
	m.steps += steps
	if m.steps < m.nextPause {
		return
	}
	m.enforce(m.steps, MaxSteps, errSteps)
	m.nextPause = m.steps + stepsPerPause
	m.Host.Pause()
}

// scan counts a pass over that many bytes.
func (m *machine) scan(bytes int) { m.spend(bytes / bytesPerStep) }

// allocate comes before the allocation.
func (m *machine) allocate(bytes int) {
	m.bytes += bytes
	m.enforce(m.bytes, maxBytes, errBytes)
	m.scan(bytes)
}

func (m *machine) enforce(used, limit int, exceeded error) {
	if m.Brief && used > limit/briefShare {
		m.halt(ErrNotBrief)
	}
	if used > limit {
		m.halt(exceeded)
	}
}

// An instructionCounter is gopher-lua's only hook: it asks its context for Done before each instruction.
type instructionCounter struct {
	context.Context
	m *machine
}

func (c *instructionCounter) Done() <-chan struct{} {
	c.m.spend(c.m.Program.instructionCost)
	return nil
}
