package cuckoo

import "math"

// MaxEqualTables is the number of tables after which an expansion of 1 turns to
// doubling. An add may try every table, so if they never got larger, filling a
// filter would take time that grows with the square of its items.
const MaxEqualTables = 32

// LimitTables makes growth past n tables fail with [ErrTooManyTables]. There is
// no limit at first, or when n is 0. The limit is not saved with the filter.
func (f *Filter) LimitTables(n int) { f.maxTables = int32(min(max(n, 0), math.MaxInt32)) }

// grow adds a table, or changes nothing.
func (f *Filter) grow() error {
	expansion, n := int(f.expansion), len(f.tables)
	switch {
	case expansion == 0:
		return ErrFull
	case f.maxTables > 0 && n >= int(f.maxTables), f.Imported() && n >= maxImportedTables:
		return ErrTooManyTables
	case f.doubling && n >= MaxEqualTables && !f.Imported():
		// RedisBloom's dump has no room for the sizes of tables, so an imported filter cannot do this.
		expansion = max(expansion, 2)
	}
	next, err := successor(f.newest().shape, expansion, f.nextBits())
	if err != nil {
		return err
	}
	next.slab, err = f.pool.New(next.size())
	if err != nil {
		return err
	}
	f.tables = append(f.tables, next)
	return nil
}
