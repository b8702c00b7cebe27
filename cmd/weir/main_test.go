package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v3"
)

// operate runs the command in this process, and returns all that it printed.
func operate(t *testing.T, args ...string) (string, error) {
	var out strings.Builder
	root := app()
	root.Writer, root.ErrWriter = &out, &out
	err := root.Run(t.Context(), append([]string{"weir"}, args...))
	return out.String(), err
}

func mustOperate(t *testing.T, args ...string) string {
	t.Helper()
	out, err := operate(t, args...)
	require.NoError(t, err)
	return out
}

func TestReleaseOverridesTheBuildInfo(t *testing.T) {
	defer func() { release = "" }()
	release = "v1.2.3"
	assert.Equal(t, "weir version v1.2.3\n", mustOperate(t, "version"))
}

func TestCompletionScripts(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish"} {
		assert.Contains(t, mustOperate(t, "completion", shell), "--generate-shell-completion")
	}
	assert.Contains(t, mustOperate(t, "status", "--js", "--generate-shell-completion"), "--json")
}

func TestUsageErrorsAreOneLineWithoutPasswords(t *testing.T) {
	for args, want := range map[string]string{
		"sevre":                              `unknown command "sevre"; see weir --help`,
		"completion csh":                     `unknown command "csh"; see weir completion --help`,
		"status --colour":                    "-colour; see weir status --help",
		"status users":                       "status takes only flags",
		"size":                               `"items" not set`,
		"redis://:hunter2@host":              "unknown command",
		"serve --port --requirepass=hunter2": "invalid value",
		"serve --port --password=hunter2":    "invalid value",
	} {
		out, err := operate(t, strings.Fields(args)...)
		assert.Empty(t, out, args)
		require.ErrorContains(t, err, want)
		assert.NotRegexp(t, "hunter2|\n", withoutPasswords(err.Error()))
	}
}

func TestFlagsHaveVariablesThatHelpKeepsSecret(t *testing.T) {
	for _, cmd := range app().Commands {
		for _, flag := range cmd.Flags {
			variables := flag.(cli.DocGenerationFlag).GetEnvVars()
			if !slices.Contains([]string{"rebuild", "verify", "migrate", "export", "import"}, cmd.Name) { // these have flags, such as --replace, that must be typed
				assert.NotEmpty(t, variables, "%s --%s", cmd.Name, flag.Names()[0])
			}
			for _, variable := range variables {
				assert.Regexp(t, "^WEIR_", variable)
				if _, isText := flag.(*cli.StringFlag); isText {
					t.Setenv(variable, "hunter2")
				}
			}
		}
		help := mustOperate(t, cmd.Name, "file", "--help") + mustOperate(t, "help", cmd.Name)
		assert.Contains(t, help, "weir "+cmd.Name)
		assert.NotContains(t, help, "hunter2")
	}
}
