package cluster

import (
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"

	"github.com/BurntSushi/toml"

	"github.com/weir/weir/internal/hashslot"
)

// Shard is a lone server or a group, as a [[shard]] table describes it.
type Shard struct {
	Name  string
	Slots *hashslot.Set
	// Nodes are the addresses at which clients reach its servers.
	Nodes []string
}

// Layout is a configuration file's division of the slots. Each slot is given to exactly one shard.
type Layout struct {
	Shards []*Shard
	owners [hashslot.Count]*Shard
}

// Load reads the [[shard]] tables of a configuration file. It returns nil if there are none.
func Load(path string) (*Layout, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	layout, err := Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return layout, nil
}

// Parse is Load for a file's text.
func Parse(text string) (*Layout, error) {
	var file struct {
		Shard []struct {
			Name, Slots string
			Nodes       []string
		}
	}
	meta, err := toml.Decode(text, &file)
	if err != nil || len(file.Shard) == 0 {
		return nil, err
	}
	for _, key := range meta.Undecoded() {
		if IsShardKey(key) {
			return nil, fmt.Errorf("unknown key %s", key)
		}
	}
	l := new(Layout)
	for i, table := range file.Shard {
		slots, err := hashslot.Parse(table.Slots)
		if err == nil {
			err = l.add(&Shard{table.Name, slots, table.Nodes})
		}
		if err != nil {
			return nil, fmt.Errorf("shard %d (%q): %w", i+1, table.Name, err)
		}
	}
	if left := hashslot.Where(func(slot int) bool { return l.owners[slot] == nil }); left.Len() > 0 {
		return nil, fmt.Errorf("no shard is given slots %.200s", left)
	}
	return l, nil
}

// IsShardKey reports whether a key of the file is this package's to read.
func IsShardKey(key toml.Key) bool { return key[0] == "shard" }

// Names and hosts appear in replies that have no quoting.
var (
	validName = regexp.MustCompile(`^[\w.-]{1,64}$`)
	validHost = regexp.MustCompile(`^[\w.:%-]{1,255}$`)
)

func (l *Layout) add(shard *Shard) error {
	switch {
	case !validName.MatchString(shard.Name):
		return errors.New("name must be 1 to 64 letters, digits, dots, hyphens or underscores")
	case l.Named(shard.Name) != nil:
		return errors.New("the name is used twice")
	case len(shard.Nodes) == 0:
		return errors.New("nodes must list at least one HOST:PORT")
	}
	for i, address := range shard.Nodes {
		if err := CheckAddress(address); err != nil {
			return err
		}
		if slices.Contains(shard.Nodes[:i], address) || slices.ContainsFunc(l.Shards, func(s *Shard) bool { return slices.Contains(s.Nodes, address) }) {
			return fmt.Errorf("%s is listed twice", address)
		}
	}
	for slot := range shard.Slots.All() {
		if other := l.owners[slot]; other != nil {
			return fmt.Errorf("slot %d is given to %q too", slot, other.Name)
		}
		l.owners[slot] = shard
	}
	l.Shards = append(l.Shards, shard)
	return nil
}

// CheckAddress fails unless clients could be sent to the address.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || number == 0 || !validHost.MatchString(host) || net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("%q is not a HOST:PORT that clients can reach", address)
	}
	return nil
}

// Named returns the shard with that name, or nil.
func (l *Layout) Named(name string) *Shard {
	if i := slices.IndexFunc(l.Shards, func(s *Shard) bool { return s.Name == name }); i >= 0 {
		return l.Shards[i]
	}
	return nil
}

// undivided is the layout of a server or group that owns every slot.
func undivided() *Layout {
	only := &Shard{Slots: hashslot.Where(func(int) bool { return true })}
	l := &Layout{Shards: []*Shard{only}}
	for slot := range l.owners {
		l.owners[slot] = only
	}
	return l
}
