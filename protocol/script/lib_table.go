package script

import lua "github.com/yuin/gopher-lua"

func tableLibrary() map[string]builtin {
	return map[string]builtin{
		"concat": tableConcat, "insert": tableInsert, "remove": tableRemove, "sort": tableSort, "maxn": tableMaxN,
		"getn": func(m *machine) int { return m.returnNumber(float64(m.length(m.checkTable(1)))) },
	}
}

func tableConcat(m *machine) int {
	t, separator, joined := m.checkTable(1), "", text{m: m}
	if m.Get(2) != lua.LNil {
		separator = m.checkString(2)
	}
	for i, last := m.optionalInt(3, 1), m.optionalInt(4, m.length(t)); i <= last; i++ {
		piece, ok := m.toString(m.item(t, i))
		if !ok {
			m.fail("invalid value (%s) at index %d in table for 'concat'", m.item(t, i).Type(), i)
		}
		joined.add(piece)
		if i < last {
			joined.add(separator)
		}
	}
	return m.results(joined.value())
}

func tableInsert(m *machine) int {
	t := m.checkTable(1)
	end := m.length(t) + 1
	position := end
	if m.GetTop() == 3 {
		position = m.checkInt(2)
	} else if m.GetTop() != 2 {
		m.fail("wrong number of arguments to 'insert'")
	}
	for i := end; i > position; i-- {
		m.setItem(t, i, m.item(t, i-1))
	}
	m.setItem(t, position, m.Get(-1))
	return 0
}

func tableRemove(m *machine) int {
	t := m.checkTable(1)
	last := m.length(t)
	position := m.optionalInt(2, last)
	if position < 1 || position > last {
		return 0
	}
	removed := m.item(t, position)
	for i := position; i < last; i++ {
		m.setItem(t, i, m.item(t, i+1))
	}
	m.setItem(t, last, lua.LNil)
	return m.results(removed)
}

func tableMaxN(m *machine) int {
	var most lua.LNumber
	m.each(m.checkTable(1), func(key, _ lua.LValue) {
		if number, ok := key.(lua.LNumber); ok {
			most = max(most, number)
		}
	})
	return m.results(most)
}

func tableSort(m *machine) int {
	t, order := m.checkTable(1), m.Get(2)
	if order != lua.LNil && order.Type() != lua.LTFunction {
		m.wrongType(2, "function")
	}
	count := m.length(t)
	m.allocate(count * slotSize)
	items := make([]lua.LValue, count)
	for i := range items {
		items[i] = m.item(t, i+1)
	}
	mergeSort(items, make([]lua.LValue, count/2), func(a, b lua.LValue) bool {
		m.spend(1)
		if order != lua.LNil {
			return lua.LVAsBool(m.call(order, a, b))
		}
		m.scanString(a)
		return m.LessThan(a, b)
	})
	for i, item := range items {
		m.setItem(t, i+1, item)
	}
	return 0
}

// mergeSort is here because a script sees each comparison, and Go's own sort changes between versions.
func mergeSort(items, spare []lua.LValue, less func(a, b lua.LValue) bool) {
	half := len(items) / 2
	if half == 0 {
		return
	}
	mergeSort(items[:half], spare, less)
	mergeSort(items[half:], spare, less)
	spare = append(spare[:0], items[:half]...)
	left, right := spare, items[half:]
	for i := 0; len(left) > 0; i++ {
		if len(right) > 0 && less(right[0], left[0]) {
			items[i], right = right[0], right[1:]
		} else {
			items[i], left = left[0], left[1:]
		}
	}
}
