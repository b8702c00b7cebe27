package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir/weir/internal/testing/nodetest"
	"github.com/weir/weir/internal/testing/transcript"
)

func TestSizeReadsNumbersAsTheyAreTyped(t *testing.T) {
	for _, text := range []string{"100M", "100m", "1e8", "1E+8", "100,000,000", "100_000_000", "100000000", "0.1B", "100,000k", "100 M"} {
		n, err := parseItemCount(text)
		assert.NoError(t, err)
		assert.EqualValues(t, 100_000_000, n, text)
	}
	for _, text := range []string{"", "0", "-1", "1.5", "1,5M", "10,00", "1e8M", "1e400", "100MB", "NaN", "0x10"} {
		_, err := parseItemCount(text)
		assert.Error(t, err, text)
	}
	for _, text := range []string{"0.0007", "7e-4", "0.07%"} {
		rate, err := parseRate(text)
		assert.NoError(t, err)
		assert.Equal(t, 0.0007, rate)
	}
	for _, text := range []string{"", "0", "1", "100%", "-0.1", "NaN", "%"} {
		_, err := parseRate(text)
		assert.Error(t, err, text)
	}
}

func TestSizeOfAWindow(t *testing.T) {
	for _, window := range []string{"3600", "1h", "60m"} {
		assert.Regexp(t, `bloom, window .* 2[34]\.\d\d +BF.RESERVE key 0.001 1000000 WINDOW 3600\n`,
			mustOperate(t, "size", "--items", "1M", "--error", "0.1%", "--window", window))
	}
	for _, window := range []string{"0", "-1", "1.5", "10ms", "1d", "1e99"} {
		_, err := operate(t, "size", "--items", "1M", "--window", window)
		assert.ErrorContains(t, err, "whole number of seconds", window)
	}
}

func FuzzSizeNumbers(f *testing.F) {
	f.Add("1,500.5k")
	f.Add("0.1%")
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := parseItemCount(text); err == nil {
			again, err := parseItemCount(fmt.Sprint(n))
			require.NoError(t, err)
			assert.Equal(t, n, again)
		}
		if window, err := parseWindow(text); err == nil {
			assert.Zero(t, window%time.Second)
		}
		if rate, err := parseRate(text); err == nil {
			assert.True(t, rate > 0 && rate < 1)
		}
	})
}

func TestSizeIsWhatItsCommandsTake(t *testing.T) {
	c := transcript.Dial(t, nodetest.Start(t).Addr())
	for _, args := range [][2]string{{"1M", "0.1%"}, {"1", "0.9"}} {
		out := mustOperate(t, "size", "--items", args[0], "--error", args[1])
		rows := regexp.MustCompile(`([\d,]+) +[\d.]+ +((.F)\.RESERVE.*)`).FindAllStringSubmatch(out, -1)
		require.Len(t, rows, 5)
		for _, row := range rows {
			c.Expect(row[2], `+"OK"`)
			var size int
			_, err := fmt.Sscan(strings.ReplaceAll(row[1], ",", ""), &size)
			require.NoError(t, err)
			c.Expect("MEMORY USAGE key", fmt.Sprintf(":%d..%d", size, size+1000))
			c.Expect("DEL key", ":1")
		}
	}
	assert.Regexp(t, `BF.RESERVE(?s:.*)cuckoo .*too low`, mustOperate(t, "size", "--items", "1000", "--error", "1e-12"))
	_, err := operate(t, "size", "--items", "1e15")
	assert.ErrorContains(t, err, "no filter can be that large")
}
