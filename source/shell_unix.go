//go:build unix

package source

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// shellCommand fails when any step of the command does: by default, a shell
// reports success for `psql ... | cut ...` after psql has died halfway.
func shellCommand(command string) *exec.Cmd {
	shell := "bash"
	if _, err := exec.LookPath(shell); err != nil {
		shell = "/bin/sh"
	}
	args := []string{"-e", "-c", command}
	if shell == "bash" || strings.Contains(command, "|") { // an sh that lacks pipefail then refuses to run
		args = append([]string{"-o", "pipefail"}, args...)
	}
	cmd := exec.Command(shell, args...)
	// A session is a process group with no terminal, so a password prompt fails rather than hangs.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func killGroup(leader *os.Process) error { return syscall.Kill(-leader.Pid, syscall.SIGKILL) }
