package disk

import (
	"fmt"
	"log/slog"
	"os"
)

// Fatalf ends the process after a failure of storage. Nobody knows what the
// files hold after a failed write, until the next start reads them again.
func Fatalf(logger *slog.Logger, format string, args ...any) {
	logger.Error("stopping, as storage failed", "error", fmt.Sprintf(format, args...))
	os.Exit(1)
}
