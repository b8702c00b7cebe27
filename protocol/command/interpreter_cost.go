package command

import (
	"github.com/weir/weir/cuckoo"
	"github.com/weir/weir/filter"
	"github.com/weir/weir/protocol/script"
)

// This file says how many of a script's steps a command takes. That decides where a stored script stops, so it must not change.

const (
	// longCommandSteps is the most that a filter's size counts for, so that a script can handle a few of any size.
	longCommandSteps = script.MaxSteps / 16
	// A step allocates, frees or copies this many bytes, or has a cuckoo filter search this many buckets for room.
	memoryPerStep  = 64
	bucketsPerStep = 8
)

// errTooManySteps refuses a command that would take more than a whole script may. The script ends before it can see this.
const errTooManySteps = Error("ERR the command is too long for a script")

// probeSteps is for looking items up in each layer of a filter, which may be nil.
func probeSteps(f *filter.Filter, items int) int {
	if f == nil {
		return items
	}
	return items * len(f.Slabs())
}

func lookupSteps(f *filter.Filter, cmd *Command, args [][]byte) int {
	if cmd.Flags&joinsItems == 0 {
		return probeSteps(f, len(args)-2)
	}
	items, _ := splitItems(args) // A command that is in error looks none up.
	return probeSteps(f, items.Len())
}

// itemSteps is for a mutation's items. A search for room may be long even if it succeeds, so a limit above the default counts in full.
func itemSteps(v filter.View, mutation filter.Mutation) int {
	switch m := mutation.(type) {
	case *filter.DeleteItems:
		return probeSteps(v.At(m.Key), len(m.Items))
	case *filter.Add:
		f, search := v.At(m.Key), 0
		if f.Is(filter.Cuckoo) {
			search = max(0, f.Settings().MaxIterations-cuckoo.DefaultMaxIterations) / bucketsPerStep
		}
		return probeSteps(f, len(m.Items)) + search*len(m.Items)
	}
	return 0
}

// refusalSteps is for the rest of each search that found no room.
func refusalSteps(result filter.Result) (steps int) {
	for _, err := range result.Refused {
		if err != nil {
			steps += cuckoo.DefaultMaxIterations / bucketsPerStep
		}
	}
	return steps
}

// memorySteps is for the memory that a mutation allocated, freed or went through, given that of its keys before and after.
func memorySteps(mutation filter.Mutation, before, after int64) int {
	worked := max(before-after, after-before)
	switch mutation.(type) {
	case *filter.Copy, *filter.Compact:
		worked = after
	}
	return int(min(worked/memoryPerStep, longCommandSteps))
}
