package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/filter"
	"github.com/weir/weir/source"
	"github.com/weir/weir/source/follow"
)

// Follow is the table that a filter follows.
type Follow struct {
	URL, Publication string
	Column           follow.Column
	MaxLag, MaxWait  time.Duration
}

// FollowFlags declare followed filters without a file. Each is named after its column.
type FollowFlags struct {
	From, Publication string
	Columns           []string
	MaxLag            time.Duration
}

func (flags FollowFlags) declarations() (declarations []declaration) {
	for _, column := range flags.Columns {
		declarations = append(declarations, declaration{From: flags.From, Follow: column, Publication: flags.Publication, MaxLag: duration(flags.MaxLag)})
	}
	return declarations
}

// follow returns nil for a filter that follows no table.
func (d declaration) follow(env environment, kind filter.Kind) (*Follow, error) {
	switch {
	case d.Follow == "" && (d.MaxLag != 0 || d.Publication != ""):
		return nil, errors.New("max-lag and publication need follow")
	case d.Follow == "":
		return nil, nil
	case kind != filter.Bloom:
		return nil, errors.New("only a Bloom filter can follow a table")
	case d.MaxLag < 0:
		return nil, errors.New("max-lag cannot be negative")
	}
	column, err := follow.ParseColumn(d.Follow)
	if err != nil {
		return nil, fmt.Errorf("follow: %w", err)
	}
	return &Follow{
		URL: expand(d.From, env), Publication: cmp.Or(d.Publication, follow.DefaultPublication), Column: column,
		MaxLag: time.Duration(d.MaxLag), MaxWait: cmp.Or(time.Duration(d.MaxWait), source.DefaultMaxWait),
	}, nil
}

// byDatabase groups the followed filters by the stream that they share.
func byDatabase(filters []Filter) map[string][]Filter {
	groups := map[string][]Filter{}
	for _, f := range filters {
		if f.Follow != nil {
			groups[f.Source.Place()] = append(groups[f.Source.Place()], f)
		}
	}
	return groups
}

func checkSharedStreams(filters []Filter) error {
	for _, group := range byDatabase(filters) {
		first := group[0]
		for _, f := range group {
			if f.Follow.URL != first.Follow.URL || f.Follow.Publication != first.Follow.Publication {
				return fmt.Errorf("%q and %q follow one database, and so share a stream: give them the same from and publication", first.Key.Name, f.Key.Name)
			}
		}
	}
	return nil
}

// followSpec describes the stream of filters that share one.
func followSpec(filters []Filter) follow.Spec {
	spec := follow.Spec{URL: filters[0].Follow.URL, Publication: filters[0].Follow.Publication}
	for _, f := range filters {
		spec.Columns, spec.MaxWait = append(spec.Columns, f.Follow.Column), max(spec.MaxWait, f.Follow.MaxWait)
	}
	return spec
}
