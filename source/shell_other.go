//go:build !unix

package source

import (
	"os"
	"os/exec"
)

// shellCommand needs bash, as cmd.exe cannot report a failure inside a pipeline.
func shellCommand(command string) *exec.Cmd {
	return exec.Command("bash", "-o", "pipefail", "-e", "-c", command)
}

func killGroup(leader *os.Process) error { return leader.Kill() }
