package dumpfixture

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc64"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// Payload is RedisBloom's reply to DUMP, for a filter that holds item:0 and on.
type Payload struct {
	Name    string `json:"name"`
	Items   int    `json:"items"`
	Payload []byte `json:"payload"`
	// Uncompressed is the reply with rdbcompression off, if that differs.
	Uncompressed []byte `json:"uncompressed"`
	// HoldsDecimal means that Redis stored a layer as the integer that its bytes spell.
	HoldsDecimal bool `json:"holds_decimal"`
	// FalsePositives numbers exactly those of probe:0 to probe:499 that look present.
	FalsePositives []int `json:"false_positives"`
}

// LoadPayloads reads the list at path.
func LoadPayloads(t testing.TB, path string) (payloads []Payload) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &payloads))
	require.NotEmpty(t, payloads)
	return payloads
}

// Value is a payload without its version and its checksum.
func Value(payload []byte) []byte { return slices.Clone(payload[:len(payload)-2-crc64.Size]) }

// Seal makes a payload of a value.
func Seal(value []byte, version uint16) []byte {
	payload := binary.LittleEndian.AppendUint16(slices.Clone(value), version)
	return binary.LittleEndian.AppendUint64(payload, ^crc64.Update(^uint64(0), crc64.MakeTable(0x95ac9329ac4bc9b5), payload))
}
