package protocol

import (
	"time"

	"github.com/weir/weir/protocol/command"
	"github.com/weir/weir/protocol/resp"
)

// docs/configuration.md states these.
const (
	// With more than this unsent, a connection is not read until it catches up.
	maxPendingOutput = 48 << 20
	stallTime        = 5 * time.Second
	// maxBatchReply bounds the replies that must be made at once, as a transaction's are.
	maxBatchReply      = 256 << 20
	maxTransactionSize = 256 << 20
)

var (
	requestLimits = resp.Limits{Args: 4 << 20, ArgSize: command.MaxArgumentSize, Size: 256 << 20, InlineSize: 1 << 20}
	// These are enough for HELLO with a password and a name.
	unauthenticatedLimits = resp.Limits{Args: 10, ArgSize: 16 << 10, Size: 32 << 10, InlineSize: 16 << 10}
)
