package script

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/weir/weir/protocol/resp"
)

// Host is all that a script can reach.
type Host interface {
	// Call runs a command, and must not change or keep its arguments. The reply may be an error, and
	// is valid until the next call. Steps are for unusual work. An error ends the script, past any pcall.
	Call(args [][]byte, resp3 bool) (reply []byte, steps int, _ error)
	Log(level slog.Level, message string)
	// Pause is called about every tenth of a millisecond.
	Pause()
}

// Run is one execution of a script.
type Run struct {
	Program    *Program
	Keys, Args [][]byte
	// Seed starts math.random.
	Seed uint64
	Host Host
	// Brief ends the run with [ErrNotBrief] once it has used a small part of its limits.
	Brief bool
}

// Pool reuses interpreters. The zero value is ready, and safe for concurrent use.
type Pool struct{ machines sync.Pool }

// Execute runs a script and writes its reply, which may be an error. It returns the steps that it
// took. If it returns an error, that is the host's or [ErrNotBrief], and it has written nothing.
func (p *Pool) Execute(run Run, out *resp.Writer) (steps int, _ error) {
	m, _ := p.machines.Get().(*machine)
	if m == nil {
		m = newMachine()
	}
	m.runState = runState{Run: run, out: out}
	err := m.execute()
	steps = m.steps
	if !m.spoiled {
		m.runState = runState{}
		p.machines.Put(m)
	}
	return steps, err
}

// A machine is an interpreter with its globals. No script can change those, so it serves one after another.
type machine struct {
	*lua.LState // the thread that is running
	// threads has one for each level of protected calls. After an error, gopher-lua
	// detaches the captured variables of a whole thread, even those that are still in scope.
	threads []*lua.LState

	*libraries
	globals *lua.LTable
	// readOnlyGlobals stands in for them in a script that assigns to one. It is empty, so that every assignment is refused.
	readOnlyGlobals *lua.LTable
	entry, main     *lua.LFunction
	onError         func(*lua.LState) // unwind, bound once, as binding allocates
	// Most scripts allocate little else, so these are reused.
	chunk      lua.LFunction
	keys, args argumentList
	command    [][]byte // reused by each redis.call

	runState
}

// runState is all that a script can affect.
type runState struct {
	Run
	budget
	out   *resp.Writer
	resp3 bool // set by redis.setresp

	depth     int    // of protected calls
	function  string // the library function that is checking its arguments
	receiver  lua.LValue
	deletions int // from tables, which leave gaps that next has to pass
	random    *rand.PCG
	addresses map[lua.LValue]int // stand in for real ones

	errorLine int
	halted    error
	// spoiled means that the interpreter may not be as it was, and is not to be reused.
	spoiled bool
}

func newMachine() *machine {
	m := &machine{libraries: sharedLibraries(), entry: guarded(callArguments), main: guarded(runMain)}
	m.LState, m.onError = m.thread(0), m.unwind
	m.globals = m.readOnlyTable(m.named)
	m.globals.RawSetString("_G", m.globals)
	m.globals.Metatable = m.readOnlyTable(bindAll(map[string]builtin{"__index": missingGlobal}))
	m.readOnlyGlobals = m.readOnlyTable(nil)
	m.readOnlyGlobals.Metatable = m.readOnlyTable(bindAll(map[string]builtin{"__newindex": refuseWrite}), field{"__index", m.globals})
	return m
}

func missingGlobal(m *machine) int {
	return m.fail("Script attempted to access nonexistent global variable '%.128s'", m.checkString(2))
}

func refuseWrite(m *machine) int { return m.fail("Attempt to modify a readonly table") }

func (m *machine) thread(depth int) *lua.LState {
	if depth == len(m.threads) {
		thread := lua.NewState(lua.Options{SkipOpenLibs: true, CallStackSize: maxCallDepth, RegistrySize: stackSlots})
		thread.SetContext(&instructionCounter{context.Background(), m})
		m.threads = append(m.threads, thread)
	}
	return m.threads[depth]
}

// beforeChange comes before any change to a table.
func (m *machine) beforeChange(t *lua.LTable) {
	switch {
	case m.isReadOnly(t):
		refuseWrite(m)
	case t == m.keys.table:
		m.keys = argumentList{}
	case t == m.args.table:
		m.args = argumentList{}
	}
}

func (m *machine) execute() error {
	start := len(m.out.Bytes)
	_, failure := m.protect(m.main)
	if failure == nil {
		return nil
	}
	m.out.Bytes = m.out.Bytes[:start]
	text := "ERR unknown error"
	switch t, isTable := failure.(*lua.LTable); {
	case errors.Is(m.halted, errSteps), errors.Is(m.halted, errBytes), errors.Is(m.halted, errInterpreter):
		text = "ERR " + m.halted.Error()
	case m.halted != nil:
		return m.halted
	case !isTable:
		text = "ERR " + m.describe(failure)
	case t.RawGetString("err").Type() == lua.LTString:
		text = t.RawGetString("err").String()
	}
	m.out.Error(fmt.Sprintf("%s script: %s, on @%s:%d.", text, m.Program.SHA, chunkName, m.errorLine))
	return nil
}

func runMain(m *machine) int {
	if m.Program.needsLists {
		m.fill(&m.keys, "KEYS", m.Keys)
		m.fill(&m.args, "ARGV", m.Args)
	}
	m.chunk = lua.LFunction{Proto: m.Program.main, Env: m.globals}
	if m.Program.assignsGlobal {
		m.chunk.Env = m.readOnlyGlobals
	}
	m.writeReply(m.call(&m.chunk), 0)
	return 0
}

var errInterpreter = errors.New("the interpreter failed")

// protect calls a guarded function on the next thread, and returns its results or what it raised.
func (m *machine) protect(function *lua.LFunction, args ...lua.LValue) (results []lua.LValue, failure lua.LValue) {
	caller, depth, thread := m.LState, m.depth, m.thread(m.depth)
	m.LState, m.depth = thread, depth+1
	thread.Push(function)
	err := thread.PCall(m.results(args...), lua.MultRet, nil)
	results = m.arguments(1)
	thread.SetTop(0)
	m.LState, m.depth = caller, depth
	if raised, ok := errors.AsType[*lua.ApiError](err); ok {
		return nil, raised.Object
	}
	return results, nil
}

// guarded returns the first function of a protected call. It turns any fault into the script's end. It also keeps
// gopher-lua from making a stack trace, which has a line for every tail call so far, and panics on a damaged stack.
func guarded(f builtin) *lua.LFunction {
	return bind("", func(m *machine) int {
		defer func() {
			cause := recover()
			if _, raised := cause.(*lua.ApiError); cause != nil && !raised {
				m.halted, m.spoiled = fmt.Errorf("%w: %v", errInterpreter, cause), true
				cause = untraced(lua.LFalse)
			}
			if cause != nil {
				panic(cause)
			}
		}()
		m.Panic = m.onError
		return f(m)
	})
}

// callArguments calls its first argument with the rest.
func callArguments(m *machine) int {
	m.Call(m.GetTop()-1, lua.MultRet)
	return m.GetTop()
}

// unwind takes the error on top of a thread's stack to the protected call.
func (m *machine) unwind(thread *lua.LState) {
	raised := thread.Get(-1)
	if m.halted == nil || m.errorLine == 0 {
		m.errorLine = m.line()
	}
	m.spoiled = m.spoiled || raised.Type() == lua.LTString // gopher-lua enlarges a full stack for the message
	panic(untraced(raised))
}

func untraced(raised lua.LValue) *lua.ApiError {
	return &lua.ApiError{Type: lua.ApiErrorRun, Object: raised, StackTrace: "none"}
}

// line is where the innermost Lua function of this thread is, or 0 if it has none.
func (m *machine) line() int {
	for level := 0; ; level++ {
		frame, found := m.GetStack(level)
		if !found {
			return 0
		}
		if _, err := m.GetInfo("l", frame, nil); err == nil && frame.CurrentLine >= 0 {
			return frame.CurrentLine
		}
	}
}

// raise never returns. Its result lets a builtin end with it.
func (m *machine) raise(value lua.LValue) int {
	m.Error(value, 0)
	return 0
}

// fail raises a message with its position.
func (m *machine) fail(format string, args ...any) int {
	message := fmt.Sprintf(format, args...)
	if line := m.line(); line > 0 {
		message = fmt.Sprintf("%s:%d: %s", chunkName, line, message)
	}
	return m.raise(lua.LString(message))
}

// halt ends the script in a way that it cannot catch.
func (m *machine) halt(cause error) {
	m.halted, m.errorLine = cause, 0
	m.raise(lua.LFalse)
}

// call returns a function's first result.
func (m *machine) call(function lua.LValue, args ...lua.LValue) lua.LValue {
	m.Push(function)
	m.results(args...)
	m.Call(len(args), 1)
	result := m.Get(-1)
	m.Pop(1)
	return result
}
