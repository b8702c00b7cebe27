package protocol

import "github.com/weir/weir/protocol/resp"

// docs/configuration.md states these.
const (
	maxPendingOutput   = 256 << 20
	maxTransactionSize = 512 << 20
	maxTrackedKeys     = 1 << 20
	maxPatternSize     = 1 << 10
	maxKeySize         = 64 << 10
)

var (
	requestLimits = resp.Limits{Args: 4 << 20, ArgSize: 64 << 20, Size: 512 << 20, InlineSize: 1 << 20}
	// Enough for HELLO with a password and a name.
	strangerLimits = resp.Limits{Args: 10, ArgSize: 16 << 10, Size: 32 << 10, InlineSize: 16 << 10}
)
