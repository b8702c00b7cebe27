// Package memory works out weir's memory limit, and keeps garbage from crowding it.
package memory

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"syscall"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
)

// Available is the machine's memory, or the container's if that is less.
func Available() (int64, error) {
	machine, err := memlimit.FromSystem()
	if err != nil {
		return 0, fmt.Errorf("cannot tell the size of memory; give --maxmemory: %w", err)
	}
	if container, err := memlimit.FromCgroup(); err == nil {
		machine = min(machine, container)
	}
	// Under ulimit -v a filter that cannot be mapped would stop the process. The runtime reserves much itself.
	if addressSpace := new(syscall.Rlimit); syscall.Getrlimit(syscall.RLIMIT_AS, addressSpace) == nil {
		machine = min(machine, addressSpace.Cur/2)
	}
	return int64(machine), nil
}

// DefaultLimit leaves a quarter of what is available, and 150 MB more, for
// buffers, storage and neighbours. In a tiny container it is a quarter.
func DefaultLimit() (int64, error) {
	available, err := Available()
	return max(available/4*3-150e6, available/4), err
}

var binaryUnit = regexp.MustCompile(`([kmgt])b$`)

// ParseLimit reads a size as Redis does: 1k is 1000 bytes, and 1kb is 1024.
// As there, 0 stands for all the memory that there is.
func ParseLimit(text string) (int64, error) {
	size, err := humanize.ParseBytes(binaryUnit.ReplaceAllString(strings.ToLower(text), "${1}ib"))
	switch {
	// The library drops commas, so 1,5gb would be 15.
	case err != nil || size > math.MaxInt64 || strings.Contains(text, ","):
		return 0, fmt.Errorf("%.64q is not a size such as 512mb or 2gb", text)
	case size == 0:
		return Available()
	}
	return int64(size), nil
}
