package command

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Is reports whether arg is the word, in any letter case.
func Is(arg []byte, word string) bool {
	return len(arg) == len(word) && strings.EqualFold(string(arg), word)
}

// Words walks the words after a command's fixed arguments.
type Words [][]byte

// Flag takes the next word if it is the one given.
func (o *Words) Flag(word string) bool {
	found := len(*o) > 0 && Is((*o)[0], word)
	if found {
		*o = (*o)[1:]
	}
	return found
}

// Valued takes the word, if it is next and has a value after it, and that value.
func (o *Words) Valued(word string, value *[]byte) bool {
	found := len(*o) > 1 && Is((*o)[0], word)
	if found {
		*value, *o = (*o)[1], (*o)[2:]
	}
	return found
}

// ParseInt reads a whole number in decimal.
func ParseInt(arg []byte) (int64, error) {
	n, err := strconv.ParseInt(string(arg), 10, 64)
	if err != nil {
		return 0, errNotInteger
	}
	return n, nil
}

// Interval is the whole numbers that a parameter can take.
type Interval struct{ least, most int64 }

// Between includes both ends.
func Between(least, most int64) Interval { return Interval{least, most} }

func (i Interval) String() string { return fmt.Sprintf("[%d, %d]", i.least, i.most) }

// The ranges of the filters' parameters, which are RedisBloom's but for capacity.
var (
	bloomCapacities  = Interval{1, math.MaxInt64}
	cuckooCapacities = Interval{4, math.MaxInt64}
	expansions       = Interval{0, 32768}
	bucketSizes      = Interval{1, 255}
	iterationLimits  = Interval{1, 65535}
	tableLimits      = Interval{1, 65536}
)

// ParseIn sets field to a number in the interval. Every command has its own
// words for one that is malformed, and for one outside, where %s is the interval.
func ParseIn[T uint8 | int | int64 | uint64](field *T, arg []byte, within Interval, malformed, outside Error) error {
	n, err := ParseInt(arg)
	switch {
	case err != nil:
		return malformed
	case n < within.least || n > within.most:
		return Error(strings.Replace(string(outside), "%s", within.String(), 1))
	}
	*field = T(n)
	return nil
}

const (
	errBadRate   = Error("ERR bad error rate")
	errRateRange = Error("ERR error rate must be in the range (0.000000, 1.000000)")
)

// parseErrorRate lowers a rate above a quarter to that, as RedisBloom does.
func parseErrorRate(field *float64, arg []byte, malformed, outside Error) error {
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

// ParseSwitch reads an argument that must be one of two words, and reports whether it is the first.
func ParseSwitch(arg []byte, on, off string) (bool, error) {
	if !Is(arg, on) && !Is(arg, off) {
		return false, ErrSyntax
	}
	return Is(arg, on), nil
}
