package script

import (
	lua "github.com/yuin/gopher-lua"
)

// A short script would spend most of its time in looking up names that can have only one
// value: operators, libraries and their functions. A linker puts the values in their place.
// It works on compiled code, where it is known which names are global. It also spares the
// commonest uses of (get) their call:
//
//	redis.call                                KEYS[1]
//
//	GETGLOBAL (get)      LOADK <call>         GETGLOBAL (get)      NOP
//	GETGLOBAL redis  ->  JMP   +2             GETGLOBAL KEYS   ->  GETGLOBAL KEYS
//	LOADK     "call"     (skipped)            LOADK     1          LOADK     1
//	CALL                 (skipped)            CALL                 GETTABLE
type linker struct {
	*libraries
	function *lua.FunctionProto
	// indexes are the places of the values that have been added to the function's constants.
	indexes map[lua.LValue]uint32
}

// An instruction is an opcode of 6 bits, a register of 8, and either one operand of 18 bits or two
// of 9, the second first. gopher-lua's opcode.go gives that layout.
type instruction uint32

const (
	operandMask = 1<<18 - 1
	// jumpBias is the operand of a jump to the next instruction.
	jumpBias = operandMask >> 1
)

func (i instruction) opcode() int      { return int(i >> 26) }
func (i instruction) register() uint32 { return uint32(i>>18) & 0xff }
func (i instruction) operand() uint32  { return uint32(i & operandMask) }

// link reports whether the function assigns to a global.
func link(function *lua.FunctionProto) (assignsGlobal bool) {
	l := linker{sharedLibraries(), function, map[lua.LValue]uint32{}}
	// Going backwards, an operator's operands are linked before it is.
	for pc := len(function.Code) - 1; pc >= 0; pc-- {
		assignsGlobal = assignsGlobal || l.at(pc).opcode() == lua.OP_SETGLOBAL
		name := l.global(pc)
		if value, isConstant := l.constants[name]; isConstant {
			l.load(pc, value)
		}
		if name == operatorName("get") {
			l.shortenGet(pc)
		}
	}
	return assignsGlobal
}

func (l *linker) at(pc int) instruction { return instruction(l.function.Code[pc]) }

// replace keeps only an instruction's register.
func (l *linker) replace(pc, opcode int, operand uint32) {
	l.function.Code[pc] = uint32(opcode)<<26 | l.at(pc).register()<<18 | operand
}

// global returns the name that an instruction looks up, if any.
func (l *linker) global(pc int) string {
	if l.at(pc).opcode() != lua.OP_GETGLOBAL {
		return ""
	}
	return l.function.Constants[l.at(pc).operand()].String()
}

// constant returns the value that an instruction loads, or nil.
func (l *linker) constant(pc int) lua.LValue {
	if l.at(pc).opcode() != lua.OP_LOADK {
		return nil
	}
	return l.function.Constants[l.at(pc).operand()]
}

// load makes an instruction load a value.
func (l *linker) load(pc int, value lua.LValue) {
	if _, known := l.indexes[value]; !known {
		l.indexes[value] = uint32(len(l.function.Constants))
		l.function.Constants = append(l.function.Constants, value)
	}
	l.replace(pc, lua.OP_LOADK, l.indexes[value])
}

// shortenGet is given the first instruction of a call of (get).
func (l *linker) shortenGet(pc int) {
	result, key, call := l.at(pc).register(), l.constant(pc+2), l.at(pc+3)
	// A return counts its values from the top of the stack, which only the call would lower.
	if key == nil || call.opcode() != lua.OP_CALL || call.register() != result || l.at(pc+4).opcode() == lua.OP_RETURN {
		return
	}
	if library, ok := l.constant(pc + 1).(*lua.LTable); ok {
		l.load(pc, library.RawGetH(key))
		l.replace(pc+1, lua.OP_JMP, jumpBias+2)
	}
	// Only a table's first item is sure to be where gopher-lua looks for it. See tables.go.
	if list := l.global(pc + 1); (list == "KEYS" || list == "ARGV") && key == lua.LNumber(1) {
		l.replace(pc, lua.OP_NOP, 0)
		l.replace(pc+3, lua.OP_GETTABLE, (result+2)<<9|(result+1))
	}
}
