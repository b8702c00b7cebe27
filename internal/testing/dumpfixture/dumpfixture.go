// Package dumpfixture loads, for tests, filters that were recorded from RedisBloom.
package dumpfixture

import (
	"encoding/json"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// Fixture is how a filter was made, what it dumped, and what it answered.
type Fixture struct {
	Description string `json:"description"`
	// Type is BF or CF.
	Type string `json:"type"`
	// Reserve is the arguments of RESERVE after the key.
	Reserve []string `json:"reserve"`
	// Inserted were added in order, and then Deleted were removed in order.
	Inserted Items `json:"inserted"`
	Deleted  Items `json:"deleted"`
	// Chunks is the replies of SCANDUMP, the header first.
	Chunks []Chunk `json:"chunks"`
	// Info is the reply of INFO. A null reads as 0.
	Info map[string]int64 `json:"info"`
	// FalsePositives numbers exactly those Probes that look present.
	Probes         Items `json:"probes"`
	FalsePositives []int `json:"false_positives"`
	// More were added after the dump. Only Bloom fixtures list the answers after that.
	More                    Items `json:"more"`
	FalsePositivesAfterMore []int `json:"false_positives_after_more"`
	// FirstProbe is the number of Probes[0].
	FirstProbe int `json:"-"`
}

// Chunk is one reply of SCANDUMP.
type Chunk struct {
	Iterator int64  `json:"iterator"`
	Data     []byte `json:"data"`
}

// Items is a set of items, which a file lists or gives as a numbered range.
type Items [][]byte

type itemSet struct {
	Prefix string   `json:"prefix"`
	From   int      `json:"from"`
	To     int      `json:"to"`
	Listed [][]byte `json:"base64"`
}

// UnmarshalJSON expands a set.
func (items *Items) UnmarshalJSON(data []byte) error {
	var set itemSet
	if err := json.Unmarshal(data, &set); err != nil {
		return err
	}
	*items = set.Listed
	for number := set.From; number < set.To; number++ {
		*items = append(*items, []byte(set.Prefix+strconv.Itoa(number)))
	}
	return nil
}

// Load reads the fixture at path.
func Load(t testing.TB, path string) Fixture {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var fixture Fixture
	require.NoError(t, json.Unmarshal(data, &fixture))
	var sets struct {
		Probes itemSet `json:"probes"`
	}
	require.NoError(t, json.Unmarshal(data, &sets))
	fixture.FirstProbe = sets.Probes.From
	return fixture
}

// Header is the dump's first chunk.
func (f Fixture) Header() []byte { return f.Chunks[0].Data }

// Data is the bytes of every layer, oldest first.
func (f Fixture) Data() []byte {
	var data []byte
	for _, chunk := range f.Chunks[1:] {
		data = append(data, chunk.Data...)
	}
	return data
}

// Positives turns an answer for each of Probes into numbers, as in FalsePositives.
func (f Fixture) Positives(found []bool) []int {
	numbers := []int{}
	for i, present := range found {
		if present {
			numbers = append(numbers, f.FirstProbe+i)
		}
	}
	return numbers
}
