// Command weir serves Bloom and cuckoo filters over the Redis protocol.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/redis/go-redis/v9/logging"
	"github.com/urfave/cli/v3"
)

// release is set by the linker, with -X main.release=VERSION.
var release string

func main() {
	syscall.Umask(0o077) // filters tell which ids exist, so all that weir creates is private
	logging.Disable()    // go-redis would log the errors that it also returns
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := app().Run(ctx, os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", escapeControls(withoutPasswords(err.Error())))
		os.Exit(1)
	}
}

const examples = `Start a server, and use it from any Redis client:
   weir serve --dir /var/lib/weir
   redis-cli -p 6390 BF.ADD users alice

See how much memory a filter would take, and how the filters are doing:
   weir size --items 100M --error 0.1%
   weir status

Copy the filters of a Redis server, and back them up:
   weir migrate --from redis://127.0.0.1:6379
   weir backup filters.weir

"weir COMMAND --help" lists a command's flags, and the WEIR_* variables that set them.`

func app() *cli.Command {
	root := &cli.Command{
		Name:        "weir",
		Usage:       "Bloom and cuckoo filters over the Redis protocol",
		Description: examples,
		Version:     version(),
		Commands: []*cli.Command{
			serveCommand(), rebuildCommand(), verifyCommand(), statusCommand(), sizeCommand(), migrateCommand(), groupCommand(), clusterCommand(),
			exportCommand(), importCommand(), backupCommand(), restoreCommand(), checkCommand(), versionCommand(),
		},
		Action:                chooseCommand,
		OnUsageError:          usageError,
		ExitErrHandler:        func(context.Context, *cli.Command, error) {}, // main reports every error
		EnableShellCompletion: true,
		ConfigureShellCompletionCommand: func(cmd *cli.Command) {
			cmd.Hidden, cmd.Usage = false, "print a completion script for bash, zsh or fish"
			cmd.Action, cmd.OnUsageError = chooseCommand, usageError
		},
	}
	addHelp(root)
	return root
}

func addHelp(parent *cli.Command) {
	for _, cmd := range parent.Commands {
		// A key or a file may be called "help", and may come before --help.
		cmd.OnUsageError, cmd.HideHelpCommand = usageError, true
		cmd.CommandNotFound = func(ctx context.Context, _ *cli.Command, _ string) { _ = cli.ShowCommandHelp(ctx, parent, cmd.Name) }
		addHelp(cmd)
	}
}

// chooseCommand runs when the arguments name none of cmd's subcommands.
func chooseCommand(ctx context.Context, cmd *cli.Command) error {
	switch {
	case cmd.Args().Present():
		return usageError(ctx, cmd, fmt.Errorf("unknown command %q", cmd.Args().First()), false)
	case cmd == cmd.Root():
		return cli.ShowRootCommandHelp(cmd)
	}
	return cli.ShowSubcommandHelp(cmd)
}

func usageError(_ context.Context, cmd *cli.Command, err error, _ bool) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.FullName())
}

// onlyFlags is the ArgValidator of a command that takes no arguments.
func onlyFlags(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return usageError(ctx, cmd, fmt.Errorf("%s takes only flags", cmd.Name), true)
	}
	return nil
}

var passwords = regexp.MustCompile(`(://[^\s:/@]*:)\S*(@)|(-(?:requirepass|password)=)[^\s"]*`)

// withoutPasswords is for errors that quote an argument which landed in the wrong place.
func withoutPasswords(text string) string {
	return passwords.ReplaceAllString(text, "${1}${3}xxxxx${2}")
}

func versionCommand() *cli.Command {
	return &cli.Command{
		Name: "version", Usage: "print the version", ArgValidator: onlyFlags,
		Action: func(_ context.Context, cmd *cli.Command) error {
			cli.ShowVersion(cmd.Root())
			return nil
		},
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return strings.Trim(info.Main.Version, "()")
	}
	return release
}

// env names a flag's environment variable.
func env(flag string) cli.ValueSourceChain {
	return cli.EnvVars("WEIR_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
}

func textFlag(name, value, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Value: value, Usage: usage, Sources: env(name)}
}

// choiceFlag takes one of two words in any letter case, and the first by default.
func choiceFlag(name, first, second, usage string) *cli.StringFlag {
	flag := textFlag(name, first, usage)
	flag.Validator = func(value string) error {
		if value != "" && !strings.EqualFold(value, first) && !strings.EqualFold(value, second) {
			return fmt.Errorf("want %s or %s", first, second)
		}
		return nil
	}
	return flag
}
