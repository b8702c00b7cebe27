package rebuild

import (
	"bytes"
	"errors"

	"github.com/weir/weir/filter"
)

const (
	chunkSize = 1 << 20
	// carryItems are added in one entry, in about a millisecond.
	carryItems = 32 << 10
)

// A groupInstaller sends the filter's bytes through the log, into a successor on every member.
type groupInstaller struct {
	do      func(filter.Mutation) (int64, error)
	spool   func() (filter.Spool, error)
	yield   func()
	pace    func()
	rebuild filter.Rebuild

	carried uint64 // how much of the journal the successor holds
}

// store first moves the staged filter to a temporary file, so that this member
// needs no room for three filters: the old, the staged and the successor.
func (g *groupInstaller) store(staged *filter.Staged, carried uint64) error {
	file, err := g.spool()
	if err != nil {
		return err
	}
	defer file.Close()
	header, settings := staged.Filter().DumpHeader(), staged.Filter().Settings()
	chunks, err := g.spoolChunks(staged.Filter(), file)
	if err != nil {
		return err
	}
	staged.Close()

	_, err = g.do(&filter.BeginSuccessor{Rebuild: g.rebuild, Header: header})
	if errors.Is(err, filter.ErrNoMemory) {
		return errNoRoom(settings)
	} else if err != nil {
		return err
	}
	g.carried = carried
	return g.sendChunks(chunks, file)
}

// A chunk is a run of the filter's bytes. The file holds the chunks end to end.
type chunk struct {
	offset uint64 // in the filter
	size   int
}

// spoolChunks leaves out chunks that are all zeros, as a successor starts that way.
func (g *groupInstaller) spoolChunks(f *filter.Filter, file filter.Spool) (chunks []chunk, _ error) {
	zeros := make([]byte, chunkSize)
	for offset := uint64(0); offset < f.DumpSize(); {
		g.yield()
		data := f.DumpBytes(offset)
		data = data[:min(len(data), chunkSize)]
		if !bytes.HasPrefix(zeros, data) {
			if _, err := file.Write(data); err != nil {
				return nil, err
			}
			chunks = append(chunks, chunk{offset, len(data)})
		}
		offset += uint64(len(data))
	}
	return chunks, nil
}

func (g *groupInstaller) sendChunks(chunks []chunk, file filter.Spool) error {
	buffer, at := make([]byte, chunkSize), int64(0)
	for _, c := range chunks {
		data := buffer[:c.size]
		if _, err := file.ReadAt(data, at); err != nil {
			return err
		}
		g.pace()
		if _, err := g.do(&filter.FillSuccessor{Rebuild: g.rebuild, Offset: c.offset, Bytes: data}); err != nil {
			return err
		}
		at += int64(c.size)
	}
	return nil
}

func (g *groupInstaller) carry() (uint64, error) {
	left, err := g.do(&filter.CarryJournal{Rebuild: g.rebuild, From: g.carried, Count: carryItems})
	g.carried += carryItems // the tolerance ensures that there were so many
	return uint64(left), err
}

// tolerance is one entry's worth, as a carry holds up clients as much as the install does.
func (g *groupInstaller) tolerance() uint64 { return carryItems }

func (g *groupInstaller) install(rebuilt filter.Rebuilt) error {
	_, err := g.do(&filter.Install{Rebuild: g.rebuild, Carried: g.carried, Rebuilt: rebuilt})
	return err
}
