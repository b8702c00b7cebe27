package protocol

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// is reports whether arg is the word, in any letter case.
func is(arg []byte, word string) bool {
	return len(arg) == len(word) && strings.EqualFold(string(arg), word)
}

// options walks the words after a command's fixed arguments.
type options [][]byte

// flag takes the next word if it is the one given.
func (o *options) flag(word string) bool {
	found := len(*o) > 0 && is((*o)[0], word)
	if found {
		*o = (*o)[1:]
	}
	return found
}

// valued takes the word, if it is next and has a value after it, and that value.
func (o *options) valued(word string, value *[]byte) bool {
	found := len(*o) > 1 && is((*o)[0], word)
	if found {
		*value, *o = (*o)[1], (*o)[2:]
	}
	return found
}

func parseInt(arg []byte) (int64, error) {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil {
		return 0, errNotInteger
	}
	return n, nil
}

// interval is the whole numbers that a parameter can take.
type interval struct{ least, most int64 }

func (i interval) String() string { return fmt.Sprintf("[%d, %d]", i.least, i.most) }

// The ranges of the filters' parameters, which are RedisBloom's but for capacity.
var (
	bloomCapacities  = interval{1, math.MaxInt64}
	cuckooCapacities = interval{4, math.MaxInt64}
	expansions       = interval{0, 32768}
	bucketSizes      = interval{1, 255}
	iterationLimits  = interval{1, 65535}
	tableLimits      = interval{1, 65536}
)

// parseIn sets field to a number in the interval. Every command has its own
// words for one that is malformed, and for one outside, where %s is the interval.
func parseIn[T uint8 | int | int64 | uint64](field *T, arg []byte, within interval, malformed, outside replyError) error {
	n, err := parseInt(arg)
	switch {
	case err != nil:
		return malformed
	case n < within.least || n > within.most:
		return replyError(strings.Replace(string(outside), "%s", within.String(), 1))
	}
	*field = T(n)
	return nil
}

const (
	errBadRate   = replyError("ERR bad error rate")
	errRateRange = replyError("ERR error rate must be in the range (0.000000, 1.000000)")
)

// parseErrorRate lowers a rate above a quarter to that, as RedisBloom does.
func parseErrorRate(field *float64, arg []byte, malformed, outside replyError) error {
	rate, err := strconv.ParseFloat(string(arg), 64)
	switch {
	case err != nil || math.IsNaN(rate):
		return malformed
	case rate <= 0 || rate >= 1:
		return outside
	}
	*field = min(rate, 0.25)
	return nil
}
