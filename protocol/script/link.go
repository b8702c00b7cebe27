package script

import (
	"maps"

	lua "github.com/yuin/gopher-lua"
)

// A short script would spend most of its time in looking up names that can have only one
// value: operators, libraries and their functions. Linking puts the values in their place.
// It works on compiled code, where it is known which names are global. There redis.call
// takes four instructions, and becomes two:
//
//	GETGLOBAL (get)        LOADK <the function>
//	GETGLOBAL redis   ->   JMP   +2
//	LOADK     "call"       (skipped)
//	CALL                   (skipped)
//
// If all that a script does with KEYS and ARGV is to pass their items to
// commands, each such item becomes a [listItem] in the same way.

// getLength is the instructions in a call of (get) whose operands take one each.
const getLength = 4

// link edits the code of all the program's functions, and notes what a run must prepare for it.
func (p *Program) link(functions []*lua.FunctionProto) {
	var linkers []*linker
	for _, function := range functions {
		l := &linker{code{function, map[lua.LValue]int{}}, sharedLibraries(), map[int]listItem{}}
		l.linkLibraries()
		linkers = append(linkers, l)
		// Each passed item accounts for one lookup of a global. Any other could reach the lists, also through _G.
		p.needsLists = p.needsLists || l.count(lua.OP_GETGLOBAL) > len(l.passed)
		p.assignsGlobal = p.assignsGlobal || l.count(lua.OP_SETGLOBAL) > 0
	}
	if p.needsLists {
		return
	}
	for _, l := range linkers {
		for pc, item := range l.passed {
			l.load(pc, getLength, item)
		}
	}
}

// A linker links one function.
type linker struct {
	code
	*libraries
	// passed has the items of KEYS and ARGV that go straight to a command, by where their code starts.
	passed map[int]listItem
}

// linkLibraries also finds the passed items. It goes backwards, so that a call's arguments are linked before its function is.
func (l *linker) linkLibraries() {
	for pc := len(l.function.Code) - 1; pc >= 0; pc-- {
		if value, isConstant := l.constants[l.global(pc)]; isConstant {
			l.load(pc, 1, value)
			l.linkMember(pc)
		}
	}
}

// constantKey returns the key if the code at pc indexes a variable or a constant by a constant, or else nil.
func (l *linker) constantKey(pc int) lua.LValue {
	if l.constant(pc) != l.constants[operatorName("get")] || !l.calls(pc+getLength-1, l.register(pc)) {
		return nil
	}
	return l.constant(pc + 2)
}

// linkMember replaces the code at pc if it gets a member of a library.
func (l *linker) linkMember(pc int) {
	key, next := l.constantKey(pc), pc+getLength
	// "return math.pi" returns all up to the stack's top. A call sets the top and LOADK does not, so there the call stays.
	if key == nil || l.opcode(next) == lua.OP_RETURN {
		return
	}
	library, isLibrary := l.constant(pc + 1).(*lua.LTable)
	if !isLibrary {
		return
	}
	l.load(pc, getLength, library.RawGetH(key))
	if library == l.constants["redis"] && callsCommand(key.String()) {
		maps.Copy(l.passed, l.listItems(next, l.register(pc)))
	}
}

// listItems reads the arguments of the function in a register. It returns those that are items of KEYS or ARGV, if all the
// others are constants. In (f or redis.call)(...), whose arguments may be another function's, it stops at the MOVE that ends the "or".
func (l *linker) listItems(pc, function int) map[int]listItem {
	items := map[int]listItem{}
	for register := function + 1; !l.calls(pc, function); register++ {
		if l.constant(pc) == nil || l.register(pc) != register {
			return nil
		}
		position, isIndex := arrayIndex(l.constantKey(pc))
		if list := l.global(pc + 1); isIndex && (list == "KEYS" || list == "ARGV") {
			items[pc] = listItem{inKeys: list == "KEYS", position: position}
			pc += getLength
		} else {
			pc++
		}
	}
	return items
}
