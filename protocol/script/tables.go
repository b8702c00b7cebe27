package script

import (
	"math"

	lua "github.com/yuin/gopher-lua"
)

// gopher-lua keeps every positive integer key in an array, so t[50000000] = true would take
// 800 MB. Here an integer goes into the array only right after one that is there. Any other
// becomes a sparseKey, for good: when its value is deleted, a vacancy keeps its place.

type sparseKey struct{ lua.LNumber }

type vacancy struct{ lua.LBool }

// arrayIndex returns the key as a position, if gopher-lua could take it for one.
func arrayIndex(key lua.LValue) (int, bool) {
	number, ok := key.(lua.LNumber)
	if !ok || !(number >= 1 && number <= math.MaxInt32) {
		return 0, false
	}
	return int(number), lua.LNumber(int(number)) == number
}

// newTable asks for some room in both parts, or gopher-lua would later make a lot.
func (m *machine) newTable(items int) *lua.LTable {
	m.allocate(tableSize)
	return m.CreateTable(max(items, 1), 1)
}

// record returns a table with one field.
func (m *machine) record(name string, value lua.LValue) *lua.LTable {
	t := m.newTable(0)
	m.set(t, lua.LString(name), value)
	return t
}

// get ignores metatables, as do the rest of this file's functions.
func (m *machine) get(t *lua.LTable, key lua.LValue) lua.LValue {
	if i, ok := arrayIndex(key); ok {
		return m.item(t, i)
	}
	m.spend(1)
	m.scanString(key)
	return t.RawGetH(key)
}

func (m *machine) item(t *lua.LTable, i int) lua.LValue {
	m.spend(1)
	if i < 1 {
		return t.RawGetH(lua.LNumber(i))
	}
	if value := t.RawGetInt(i); value != lua.LNil {
		return value
	}
	if value := t.RawGetH(sparseKey{lua.LNumber(i)}); value != (vacancy{}) {
		return value
	}
	return lua.LNil
}

func (m *machine) isReadOnly(t *lua.LTable) bool { return t.Metatable == m.readOnly || t == m.globals }

func (m *machine) set(t *lua.LTable, key, value lua.LValue) {
	m.beforeChange(t)
	number, _ := key.(lua.LNumber)
	switch {
	case key == lua.LNil:
		m.fail("table index is nil")
	case math.IsNaN(float64(number)):
		m.fail("table index is NaN")
	}
	i, isIndex := arrayIndex(key)
	if isIndex {
		key = sparseKey{number}
	}
	m.spend(2)
	m.scanString(key)
	inHash := t.RawGetH(key) != lua.LNil
	inArray := isIndex && t.RawGetInt(i) != lua.LNil
	follows := isIndex && !inHash && (i == 1 || t.RawGetInt(i-1) != lua.LNil)
	switch isNew := !inHash && !inArray; {
	case value == lua.LNil && isNew:
		return
	case value == lua.LNil:
		m.deletions++
	case isNew && follows:
		m.allocate(slotSize)
	case isNew:
		m.allocate(fieldSize)
	}
	switch {
	case inArray || follows:
		t.RawSetInt(i, value)
	case isIndex && value == lua.LNil:
		t.RawSetH(key, vacancy{})
	default:
		t.RawSetH(key, value)
	}
}

func (m *machine) setItem(t *lua.LTable, i int, value lua.LValue) { m.set(t, lua.LNumber(i), value) }

// length finds an item that is followed by nil, by doubling and then halving.
func (m *machine) length(t *lua.LTable) int {
	present, absent := 0, 1
	for absent < math.MaxInt32/2 && m.item(t, absent) != lua.LNil {
		present, absent = absent, 2*absent
	}
	for absent-present > 1 {
		if middle := (present + absent) / 2; m.item(t, middle) != lua.LNil {
			present = middle
		} else {
			absent = middle
		}
	}
	return present
}

// A traversal visits a table's array, and then its other keys in the order in which they first came.
type traversal struct {
	m     *machine
	table *lua.LTable
	last  lua.LValue // as gopher-lua stores it
}

// traverse starts after a key, or at the beginning if that is nil. It pays for all the gaps that it may meet.
func (m *machine) traverse(t *lua.LTable, after lua.LValue) *traversal {
	m.spend(m.deletions / 8)
	if i, ok := arrayIndex(after); ok && t.RawGetH(sparseKey{lua.LNumber(i)}) != lua.LNil {
		after = sparseKey{lua.LNumber(i)}
	}
	return &traversal{m, t, after}
}

// next returns a nil key at the end.
func (tr *traversal) next() (key, value lua.LValue) {
	for value = (vacancy{}); value == (vacancy{}); {
		tr.m.spend(2)
		tr.m.scanString(tr.last)
		tr.last, value = tr.table.Next(tr.last)
		tr.m.scanString(tr.last)
	}
	if sparse, ok := tr.last.(sparseKey); ok {
		return sparse.LNumber, value
	}
	return tr.last, value
}

// each visits every key with its value.
func (m *machine) each(t *lua.LTable, visit func(key, value lua.LValue)) {
	entries := m.traverse(t, lua.LNil)
	for key, value := entries.next(); key != lua.LNil; key, value = entries.next() {
		visit(key, value)
	}
}
