package resp

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWriter(t *testing.T) {
	for _, c := range []struct {
		write        func(*Writer)
		resp2, resp3 string
	}{
		{func(w *Writer) { w.Bools([]bool{true, false}) }, ":1\r\n:0\r\n", "#t\r\n#f\r\n"},
		{func(w *Writer) { w.Null(); w.NullArray() }, "$-1\r\n*-1\r\n", "_\r\n_\r\n"},
		{func(w *Writer) { w.Map(12); w.Set(1); w.Push(2) }, "*24\r\n*1\r\n*2\r\n", "%12\r\n~1\r\n>2\r\n"},
		{func(w *Writer) { w.Float(0.25) }, "$4\r\n0.25\r\n", ",0.25\r\n"},
		{func(w *Writer) { w.Text("a") }, "$1\r\na\r\n", "=5\r\ntxt:a\r\n"},
		{func(w *Writer) { w.Error("ERR a\r\n+OK") }, "-ERR a  +OK\r\n", "-ERR a  +OK\r\n"},
		{func(w *Writer) { w.Fields(Field{"n", uint64(7)}) }, "*2\r\n$1\r\nn\r\n:7\r\n", "%1\r\n$1\r\nn\r\n:7\r\n"},
	} {
		two, three := &Writer{}, &Writer{RESP3: true}
		c.write(two)
		c.write(three)
		require.Equal(t, c.resp2, string(two.Bytes))
		require.Equal(t, c.resp3, string(three.Bytes))
	}
}
