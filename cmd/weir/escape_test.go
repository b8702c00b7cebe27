package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestErrorsEscapeControlCharacters(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), testserver.WeirBinary(t), "restore", "a\x1b[2J\u202eb", "--dir", t.TempDir()).CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(out), `a\u001b[2J\u202eb`)
}
