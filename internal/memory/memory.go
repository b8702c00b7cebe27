// Package memory works out weir's memory limit, and keeps garbage from crowding it.
package memory

import (
	"fmt"
	"math"
	"regexp"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"
)

// Available is the machine's memory, or less if a container or a resource limit allows less.
func Available() (int64, error) {
	machine, err := memlimit.FromSystem()
	if err != nil {
		return 0, fmt.Errorf("cannot tell the size of memory; give --maxmemory: %w", err)
	}
	if container, err := memlimit.FromCgroup(); err == nil {
		machine = min(machine, container)
	}
	return min(int64(machine), mappable()), nil
}

// DefaultLimit leaves a quarter of what is available, and 150 MB more, for
// buffers, storage and neighbours. In a tiny container it is a quarter.
func DefaultLimit() (int64, error) {
	available, err := Available()
	return min(max(available/4*3-150e6, available/4), Ceiling()), err
}

var binaryUnit = regexp.MustCompile(`([kmgt])b$`)

// ParseLimit is ParseSize for a limit on the filters' memory. It refuses one above the [Ceiling].
func ParseLimit(text string) (int64, error) {
	size, err := ParseSize(text)
	if ceiling := Ceiling(); err == nil && size > ceiling {
		return 0, fmt.Errorf("this process may map only %d bytes for filters; see ulimit -v, ulimit -d and vm.overcommit_memory", ceiling)
	}
	return size, err
}

// ParseSize reads a size as Redis does: 1k is 1000 bytes, and 1kb is 1024.
// As there, 0 stands for all the memory that can be had.
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBytes(binaryUnit.ReplaceAllString(strings.ToLower(text), "${1}ib"))
	switch {
	// The library drops commas, so 1,5gb would be 15.
	case err != nil || size > math.MaxInt64 || strings.Contains(text, ","):
		return 0, fmt.Errorf("%.64q is not a size such as 512mb or 2gb", text)
	case size == 0:
		available, err := Available()
		return min(available, Ceiling()), err
	}
	return int64(size), nil
}
