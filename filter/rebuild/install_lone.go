package rebuild

import (
	"github.com/weir/weir/filter"
	"github.com/weir/weir/internal/murmur"
)

// A loneInstaller writes the filter's pages once, beside the log, which then only names it.
type loneInstaller struct {
	do      func(filter.Mutation) (int64, error)
	rebuild filter.Rebuild

	staged   *filter.Staged
	mutation filter.Install
	buffer   [sliceItems]murmur.Hash
}

func (l *loneInstaller) store(staged *filter.Staged, carried uint64) error {
	id, err := staged.Store()
	l.staged = staged
	l.mutation = filter.Install{Rebuild: l.rebuild, Staged: id, Carried: carried, MemoryLimit: staged.MemoryLimit()}
	return err
}

func (l *loneInstaller) carry() (uint64, error) { return l.staged.CatchUp(&l.mutation, l.buffer[:]) }

// tolerance is 0, as a carry needs no entry and holds up nobody.
func (l *loneInstaller) tolerance() uint64 { return 0 }

func (l *loneInstaller) install(rebuilt filter.Rebuilt) error {
	l.mutation.Rebuilt = rebuilt
	_, err := l.do(&l.mutation)
	return err
}
