package script

import lua "github.com/yuin/gopher-lua"

// code reads and edits one compiled function. An instruction has an opcode of 6 bits, a register
// of 8, and 18 bits for the rest. gopher-lua's opcode.go gives that layout.
type code struct {
	function *lua.FunctionProto
	// added has the places of the values that have been added to the function's constants.
	added map[lua.LValue]int
}

const (
	operandMask = 1<<18 - 1
	// jumpBias is the operand of a jump to the next instruction.
	jumpBias = operandMask >> 1
)

func (c code) opcode(pc int) int   { return int(c.function.Code[pc] >> 26) }
func (c code) register(pc int) int { return int(c.function.Code[pc]>>18) & 0xff }
func (c code) operand(pc int) int  { return int(c.function.Code[pc] & operandMask) }

// global returns the name that an instruction looks up, if any.
func (c code) global(pc int) string {
	if c.opcode(pc) != lua.OP_GETGLOBAL {
		return ""
	}
	return c.function.Constants[c.operand(pc)].String()
}

// constant returns the value that an instruction loads, or nil.
func (c code) constant(pc int) lua.LValue {
	if c.opcode(pc) != lua.OP_LOADK {
		return nil
	}
	return c.function.Constants[c.operand(pc)]
}

// calls reports whether an instruction calls the function in a register.
func (c code) calls(pc, register int) bool {
	return (c.opcode(pc) == lua.OP_CALL || c.opcode(pc) == lua.OP_TAILCALL) && c.register(pc) == register
}

func (c code) count(opcode int) (n int) {
	for pc := range c.function.Code {
		if c.opcode(pc) == opcode {
			n++
		}
	}
	return n
}

// load makes some instructions load a value into the first one's register, and do no more.
func (c code) load(pc, length int, value lua.LValue) {
	if _, known := c.added[value]; !known {
		c.added[value] = len(c.function.Constants)
		c.function.Constants = append(c.function.Constants, value)
	}
	c.function.Code[pc] = uint32(lua.OP_LOADK<<26 | c.register(pc)<<18 | c.added[value])
	if length > 1 {
		c.function.Code[pc+1] = uint32(lua.OP_JMP<<26 | (jumpBias + length - 2))
	}
}
