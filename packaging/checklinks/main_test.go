package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestCheck(t *testing.T) {
	for link, want := range map[string]string{
		"[a](docs/guide.md#whats-in-max_loads)": "",
		"[a](docs/guide.md#limits-1)":           "",
		"[a](#top) [b](docs)":                   "",
		"[a](https://example.com/missing)":      "",
		"`[a](missing.md)`":                     "",
		"[a](docs/guide.md#limits-2)":           "README.md: docs/guide.md#limits-2: no such heading",
		"[a](#limits)":                          "README.md: #limits: no such heading",
		"![a](chart.svg)":                       "README.md: chart.svg: no such file",
		"[a](../README.md)":                     "README.md: ../README.md: no such file",
		"| a |\n|---|\n| [a](missing.md) |":     "README.md: missing.md: no such file",
	} {
		err := check(fstest.MapFS{
			"README.md":     {Data: []byte("# Top\n\n" + link)},
			"docs/guide.md": {Data: []byte("# What's in `MAX_LOADS`?\n## Limits\n## Limits\n[Back](../README.md#top)")},
		})
		if want == "" {
			assert.NoError(t, err, link)
		} else {
			assert.EqualError(t, err, want)
		}
	}
}
