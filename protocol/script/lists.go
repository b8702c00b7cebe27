package script

import (
	"unsafe"

	lua "github.com/yuin/gopher-lua"
)

// An argumentList is KEYS or ARGV. It serves the next script too, unless this one may have changed it.
type argumentList struct {
	table  *lua.LTable
	length int
}

func (m *machine) fill(list *argumentList, name string, texts [][]byte) {
	if list.table == nil || list.length > len(texts) {
		list.table = m.CreateTable(len(texts), 0)
		m.globals.RawSetString(name, list.table)
	}
	for i, text := range texts {
		list.table.RawSetInt(i+1, lua.LString(text))
	}
	list.length = len(texts)
}

// A listItem stands for KEYS[position] or ARGV[position] on its way to redis.call, and no script can see it.
// Most scripts only pass their arguments on, and so need no copy of them as Lua's strings and tables.
type listItem struct {
	lua.LBool // makes it a value
	inKeys    bool
	position  int
}

// commandArgument returns the text of a value that is passed to redis.call, or false if it has none.
func (m *machine) commandArgument(value lua.LValue) ([]byte, bool) {
	switch value := value.(type) {
	case lua.LString:
		return unsafe.Slice(unsafe.StringData(string(value)), len(value)), true
	case lua.LNumber:
		m.spend(numberTextCost)
		return []byte(formatArgument(float64(value))), true
	case listItem:
		texts := m.Args
		if value.inKeys {
			texts = m.Keys
		}
		if value.position <= len(texts) {
			return texts[value.position-1], true
		}
	}
	return nil, false
}
