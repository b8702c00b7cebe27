package follow

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseColumn(t *testing.T) {
	for text, want := range map[string]Column{
		"orders.id":         {Table: "orders", Name: "id"},
		"shop.Orders.ID":    {Schema: "shop", Table: "Orders", Name: "ID"},
		`"a.b"."say ""c"""`: {Table: "a.b", Name: `say "c"`},
	} {
		got, err := ParseColumn(text)
		assert.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "orders", "orders.", ".id", "a.b.c.d", "a.b\nc.d", `"a.b`} {
		_, err := ParseColumn(text)
		assert.ErrorContains(t, err, "is not table.column", text)
	}
}

func inspected(t *testing.T, table *Table) Scan {
	t.Helper()
	table.inspect(func() (*layout, error) { return new(layout), nil })
	scan, ok := table.Scan()
	require.True(t, ok)
	return scan
}

func TestADoubtOutlastsTheScanAndTheInspectionBeforeIt(t *testing.T) {
	table := newTables(make([]Column, 1), func() {})[0]
	early := inspected(t, table)
	table.doubt(errors.New("it changed"))
	table.inspect(func() (*layout, error) {
		table.doubt(errors.New("it changed again"))
		return new(layout), nil
	})
	_, ok := table.Scan()
	require.False(t, ok)

	late := inspected(t, table)
	early.Done()
	require.ErrorContains(t, table.Doubt(), "it changed again")
	late.Done()
	require.NoError(t, table.Doubt())
}

func TestVisibleStopsBeforeTheFirstOpenTransaction(t *testing.T) {
	table := newTables(make([]Column, 1), func() {})[0]
	table.expect(delivery{after: 10, transactions: []uint64{1}})
	table.expect(delivery{after: 11, transactions: []uint64{2, 3}})
	table.expect(delivery{after: 12, transactions: []uint64{3}})
	table.expect(delivery{after: 13, transactions: []uint64{4}})
	except := func(open ...uint64) func(uint64) bool {
		return func(transaction uint64) bool { return !slices.Contains(open, transaction) }
	}
	assert.EqualValues(t, 11, table.visibleUpTo(20, except(3, 4)))
	assert.Len(t, table.unseen, 2)
	assert.EqualValues(t, 13, table.visibleUpTo(20, except(4)))
	assert.EqualValues(t, 20, table.visibleUpTo(20, except()))
}

func TestSnapshotAcrossAWraparound(t *testing.T) {
	s, err := parseSnapshot("4294967290:4294967301:4294967294,4294967299")
	require.NoError(t, err)
	for transaction, want := range map[uint64]bool{math.MaxUint32 - 9: true, math.MaxUint32 - 1: false, math.MaxUint32: true, 3: false, 4: true, 5: false, 900: false} {
		assert.Equal(t, want, s.hasEnded(transaction), transaction)
	}
}

func FuzzSnapshot(f *testing.F) {
	f.Add("10:20:10,14,15")
	f.Fuzz(func(t *testing.T, text string) {
		s, _ := parseSnapshot(text)
		for _, id := range append(s.running, s.next) {
			assert.False(t, s.hasEnded(uint64(id)))
		}
	})
}

func TestAPublicationThatAppearsDuringAnInspection(t *testing.T) {
	inspector := pgInspector{server: pgServer{Publication: "weir"}}
	err := inspector.checkPublication(pgTable{Name: "orders"}, []pgRelation{{Kind: pgOrdinaryTable, IsPublished: true, PublishesKeys: true}})
	assert.ErrorContains(t, err, "there is no publication")
}
