package sql

import (
	"bytes"
	"slices"
	"strings"
)

// MySQLKey is a column that holds keys. A scan and a change stream both
// spell their keys by it, and so agree. It is for one goroutine at a time.
type MySQLKey struct {
	isDecimal      bool
	padding        string
	zeroFillWidths []int

	form []byte // is reused from value to value
}

// NewMySQLKey refuses a type that has no one spelling. It takes the driver's name for the type, such as UNSIGNED INT.
func NewMySQLKey(column, typeName string, zeroFillWidths []int) (*MySQLKey, error) {
	switch {
	case slices.Contains([]string{"FLOAT", "DOUBLE", "BIT", "DATETIME", "TIMESTAMP", "TIME", "JSON", "GEOMETRY", "VECTOR"}, typeName):
		return nil, errAmbiguousType(column, typeName)
	case typeName == "DECIMAL":
		return &MySQLKey{isDecimal: true}, nil
	case typeName == "BINARY":
		return &MySQLKey{padding: "\x00"}, nil
	case typeName == "CHAR": // padded under PAD_CHAR_TO_FULL_LENGTH
		return &MySQLKey{padding: " "}, nil
	case strings.HasPrefix(typeName, "UNSIGNED"):
		return &MySQLKey{zeroFillWidths: zeroFillWidths}, nil
	}
	return &MySQLKey{}, nil
}

// AddForms adds the other readings of a value.
func (k *MySQLKey) AddForms(out FormAdder, value []byte) {
	if k.isDecimal {
		addDecimalForms(out, value)
	}
	if k.padding != "" {
		out.AddForm(bytes.TrimRight(value, k.padding), value)
	}
	for _, width := range k.zeroFillWidths {
		k.form = k.form[:0]
		for range width - len(value) {
			k.form = append(k.form, '0')
		}
		k.form = append(k.form, value...)
		out.AddForm(k.form, value)
	}
}
