package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/redcon"
)

var roomy = Limits{Args: 2 << 20, ArgSize: 1 << 20, Size: 64 << 20, InlineSize: 1 << 10}

// readAll returns the requests before the end of the stream or a protocol error.
func readAll(src io.Reader, limits Limits) (requests [][]string, _ error) {
	r := Reader{Limits: limits}
	for {
		if err := r.Fill(src); errors.Is(err, io.EOF) {
			return requests, nil
		}
		if len(requests)%3 == 2 {
			r.Trim()
		}
		for {
			args, err := r.Next()
			if err != nil {
				return requests, err
			}
			if args == nil {
				break
			}
			requests = append(requests, texts(args))
		}
	}
}

func texts(args [][]byte) []string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = string(arg)
	}
	return words
}

func encode(dst []byte, args ...string) []byte {
	w := Writer{Bytes: dst}
	w.Strings(args...)
	return w.Bytes
}

func TestRequests(t *testing.T) {
	for input, want := range map[string][][]string{
		"*1\r\n$4\r\nPING\r\n":                  {{"PING"}},
		"*2\r\n$0\r\n\r\n$4\r\n\r\n\r\n\r\n":    {{"", "\r\n\r\n"}},
		"*0\r\n*-1\r\n\r\n\n  \r\nPING\n":       {{"PING"}},
		"a  b\tc\r\n*1\r\n$1\r\nd\r\ne\r\n":     {{"a", "b", "c"}, {"d"}, {"e"}},
		`"a b" 'c d' "" x"y z"` + "\r\n":        {{"a b", "c d", "", "xy z"}},
		`"\x41\xzz\n\"\\" '\n\'' \x41` + "\r\n": {{"Axzz\n\"\\", `\n'`, `\x41`}},
		"PING\r\n*2\r\n$1\r\na\r\n":             {{"PING"}},
	} {
		for _, src := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
			got, err := readAll(src, roomy)
			require.NoError(t, err, "%q", input)
			require.Equal(t, want, got, "%q", input)
		}
	}
}

func TestProtocolErrors(t *testing.T) {
	tight := Limits{Args: 4, ArgSize: 100, Size: 200, InlineSize: 16}
	long := strings.Repeat("x", 90)
	for input, want := range map[string]string{
		"*x\r\n":                              "invalid multibulk length",
		"*\r\n":                               "invalid multibulk length",
		"*1\n":                                "invalid multibulk length",
		"*" + strings.Repeat("1", 30):         "invalid multibulk length",
		"*5\r\n":                              "too many arguments",
		"*1\r\n:1\r\n":                        "expected '$', got ':'",
		"*1\r\n$-2\r\n":                       "invalid bulk length",
		"*1\r\n$9223372036854775807\r\n":      "invalid bulk length",
		"*1\r\n$101\r\n":                      "argument too long",
		"*1\r\n$1\r\nabcdefgh\r\n":            "longer than its stated length",
		string(encode(nil, long, long, long)): "too big request",
		long:                                  "too big inline request",
		"\"a\r\n":                             "unbalanced quotes",
		"'a'b\r\n":                            "unbalanced quotes",
		"\"a\\\n":                             "unbalanced quotes",
	} {
		got, err := readAll(strings.NewReader("ok\r\n"+input), tight)
		require.ErrorContains(t, err, want, "%q", input)
		require.Equal(t, [][]string{{"ok"}}, got)
	}
}

func TestMemoryFollowsBytesNotClaims(t *testing.T) {
	r := Reader{Limits: roomy}
	require.NoError(t, r.Fill(strings.NewReader("*2000000\r\n$1000000\r\nabc")))
	args, err := r.Next()
	require.NoError(t, err)
	require.Nil(t, args)
	require.Equal(t, firstBufferSize, cap(r.buf))
	require.Less(t, r.Held(), 2*firstBufferSize)
}

type choppy struct {
	io.Reader
	rng  *rand.Rand
	most int
}

func (c choppy) Read(p []byte) (int, error) {
	return c.Reader.Read(p[:min(len(p), 1+c.rng.IntN(c.most))])
}

// A reader that started over at each piece would take hours.
func TestAMillionArgumentsInSmallPieces(t *testing.T) {
	args := make([]string, 1_000_000)
	for i := range args {
		args[i] = fmt.Sprint(i)
	}
	got, err := readAll(choppy{bytes.NewReader(encode(nil, args...)), rand.New(rand.NewPCG(1, 1)), 100}, roomy)
	require.NoError(t, err)
	require.Len(t, got, 1)
	require.Equal(t, strings.Join(args, " "), strings.Join(got[0], " "))
}

func TestBatchesDoNotAllocate(t *testing.T) {
	batch := bytes.Repeat(encode(nil, "BF.EXISTS", "key", "item"), 32)
	r, src := Reader{Limits: roomy}, bytes.NewReader(nil)
	requests := 0
	require.Zero(t, testing.AllocsPerRun(100, func() {
		src.Reset(batch)
		_ = r.Fill(src)
		for args, _ := r.Next(); args != nil; args, _ = r.Next() {
			requests++
		}
	}))
	require.Equal(t, 101*32, requests)
}

// FuzzWellFormed cuts the input into requests, and reads them back with ours and with redcon's parser.
func FuzzWellFormed(f *testing.F) {
	f.Add([]byte("a,bb,,ccc;"+strings.Repeat("d", 99)+","+strings.Repeat("e", 100)+";$1\r\n"), uint64(1))
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		var stream []byte
		for request := range strings.SplitSeq(string(data), ";") {
			stream = encode(stream, strings.Split(request, ",")...)
		}
		var want [][]string
		for rest := stream; len(rest) > 0; {
			complete, args, _, leftover, err := redcon.ReadNextCommand(rest, nil)
			require.NoError(t, err)
			require.True(t, complete)
			want, rest = append(want, texts(args)), leftover
		}
		got, err := readAll(choppy{bytes.NewReader(stream), rand.New(rand.NewPCG(seed, 0)), 200}, roomy)
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}

func TestRepeats(t *testing.T) {
	long := strings.Repeat("$", 200)
	stream := encode(nil, "GET", "a", "first")
	for _, item := range []string{"again", "", long, "other"} {
		stream = encode(stream, "GET", "a", item)
	}
	stream = encode(stream, "GET", "b", "other")
	r := Reader{Limits: roomy}
	require.NoError(t, r.Fill(bytes.NewReader(stream)))
	args, err := r.Next()
	require.NoError(t, err)
	require.Equal(t, []string{"again", "", long, "other"}, texts(r.Repeats()))
	require.Equal(t, []string{"GET", "a", "first"}, texts(args))
	args, err = r.Next()
	require.NoError(t, err)
	require.Equal(t, []string{"GET", "b", "other"}, texts(args))
	require.Empty(t, r.Repeats())
}

// FuzzRepeats checks that taking repeats makes no difference to what is read, or refused.
func FuzzRepeats(f *testing.F) {
	twice := strings.Repeat("*2\r\n$1\r\na\r\n$1\r\nb\r\n", 2)
	for _, rest := range []string{"$1\r\nbc\r\n", "$2\r\nbc\r\n", "$1\r\nb", "$150\r\n", ":1\r\n", "$1\r\n$\r\na $\r\na $\r\n"} {
		f.Add([]byte(twice+"*2\r\n$1\r\na\r\n"+rest+twice), uint64(1))
	}
	f.Add([]byte("'*'\n"), uint64(1))
	f.Fuzz(func(t *testing.T, data []byte, seed uint64) {
		limits := Limits{Args: 4, ArgSize: 100, Size: 200, InlineSize: 100}
		want, wantErr := readAll(bytes.NewReader(data), limits)
		r, src := Reader{Limits: limits}, choppy{bytes.NewReader(data), rand.New(rand.NewPCG(seed, 0)), 200}
		var got [][]string
		var err error
		for err == nil && r.Fill(src) == nil {
			var args [][]byte
			for args, err = r.Next(); args != nil; args, err = r.Next() {
				got = append(got, texts(args))
				for _, last := range r.Repeats() {
					got = append(got, append(texts(args[:len(args)-1]), string(last)))
				}
			}
		}
		require.Equal(t, want, got)
		require.Equal(t, wantErr, err)
	})
}

// FuzzReader checks that how the bytes arrive makes no difference, whatever they are.
func FuzzReader(f *testing.F) {
	f.Add([]byte("*2\r\n$1\r\na\r\n$10\r\n0123456789\r\nx \"\\x41\" 'y'\r\n*1\r\n$-2\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		whole, wholeErr := readAll(bytes.NewReader(data), roomy)
		pieces, piecesErr := readAll(iotest.OneByteReader(bytes.NewReader(data)), roomy)
		require.Equal(t, whole, pieces)
		require.Equal(t, wholeErr, piecesErr)
	})
}
