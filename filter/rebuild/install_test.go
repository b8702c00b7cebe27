package rebuild

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// scriptedInstaller reports a given backlog after each carry.
type scriptedInstaller struct {
	installer
	backlogs []uint64
	carries  int
}

func (s *scriptedInstaller) tolerance() uint64 { return 10 }

func (s *scriptedInstaller) carry() (uint64, error) {
	s.carries++
	return s.backlogs[s.carries-1], nil
}

func TestCatchUpStopsWhenLittleIsLeftOrWritersOutrunIt(t *testing.T) {
	for name, backlogs := range map[string][]uint64{
		"little from the start": {10},
		"a shrinking backlog":   {100, 50, 11, 10},
		"a doubled backlog":     {100, 150, 200, 201},
	} {
		installer := &scriptedInstaller{backlogs: backlogs[1:]}
		require.NoError(t, catchUp(installer, backlogs[0], func() error { return nil }), name)
		require.Equal(t, len(backlogs)-1, installer.carries, name)
	}
}

func TestCatchUpEndsWithItsJob(t *testing.T) {
	installer := new(scriptedInstaller)
	require.ErrorIs(t, catchUp(installer, 100, func() error { return errAborted }), errAborted)
	require.Zero(t, installer.carries)
}
