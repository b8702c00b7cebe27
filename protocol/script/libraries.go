package script

import (
	"maps"
	"slices"
	"sync"

	lua "github.com/yuin/gopher-lua"
)

// libraries are the functions and tables that every script starts with. No
// script can change them, so all machines and programs share one set.
type libraries struct {
	// named are the globals, in the order in which pairs shows them.
	named []field
	// constants has the operators, and the globals that are the same for every machine.
	constants map[string]lua.LValue

	strings  *lua.LTable
	readOnly *lua.LTable // the metatable that marks a library
	null     lua.LValue  // cjson's
}

type field struct {
	name  string
	value lua.LValue
}

// perMachine keeps the place of a global that each machine sets for itself.
const perMachine = lua.LBool(false)

var sharedLibraries = sync.OnceValue(func() *libraries {
	l := &libraries{
		constants: map[string]lua.LValue{},
		readOnly:  &lua.LTable{Metatable: lua.LNil}, null: &lua.LUserData{Metatable: lua.LNil},
	}
	l.strings = l.readOnlyTable(bindAll(stringLibrary()))
	l.named = append(bindAll(baseLibrary()), []field{
		{"_G", perMachine}, {"_VERSION", lua.LString(lua.LuaVersion)}, {"string", l.strings},
		{"table", l.readOnlyTable(bindAll(tableLibrary()))},
		{"math", l.readOnlyTable(bindAll(mathLibrary()), mathConstants()...)},
		{"bit", l.readOnlyTable(bindAll(bitLibrary()))},
		{"cjson", l.readOnlyTable(bindAll(jsonLibrary()), field{"null", l.null})},
		{"redis", l.readOnlyTable(bindAll(redisLibrary()), redisConstants()...)},
		{"KEYS", perMachine}, {"ARGV", perMachine},
	}...)
	for _, global := range l.named {
		if global.value != perMachine {
			l.constants[global.name] = global.value
		}
	}
	for _, operator := range bindAll(operators()) {
		l.constants[operatorName(operator.name)] = operator.value
	}
	return l
})

func (l *libraries) readOnlyTable(fields []field, more ...field) *lua.LTable {
	t := &lua.LTable{Metatable: l.readOnly}
	for _, f := range slices.Concat(fields, more) {
		t.RawSetString(f.name, f.value)
	}
	return t
}

// A builtin takes its arguments from the machine's stack, pushes its results and counts them.
type builtin = func(*machine) int

func bind(name string, f builtin) *lua.LFunction {
	return &lua.LFunction{IsG: true, GFunction: func(thread *lua.LState) int {
		m := thread.Context().(*instructionCounter).m
		m.function = name
		m.spend(libraryCallCost)
		return f(m)
	}}
}

// bindAll sorts the functions by name, as pairs shows their order.
func bindAll(functions map[string]builtin) (fields []field) {
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		fields = append(fields, field{name, bind(name, functions[name])})
	}
	return fields
}
