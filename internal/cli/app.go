// Package cli turns flags into a policy, and results and errors into lines on
// the terminal.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/hint"
)

// Exit statuses of sbx's own, beside sandbox.ExitTimeout.
const (
	exitDenied  = 123
	exitRefused = 125
)

// version is set by the linker in a release.
var version string

// versionName falls back on the tag or commit that the go command recorded.
func versionName() string {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		return strings.TrimPrefix(build.Main.Version, "v")
	}
	return version
}

// status ends a command that has said all that it has to say.
type status int

func (s status) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Main runs the command line and returns the exit status.
func Main(args []string) int {
	app := App()
	// Setting a command up renders the help of each of its flags.
	if len(args) > 1 && app.Command(args[1]) != nil {
		app.Commands = []*cli.Command{app.Command(args[1])}
	}
	err := app.Run(args)
	if code, ok := errors.AsType[status](err); ok {
		return int(code)
	} else if err != nil {
		sayError(err)
		return exitRefused
	}
	return 0
}

// App describes the commands and their flags. The manual page and the shell
// completions are made from it.
func App() *cli.App {
	app := &cli.App{
		Name:  "sbx",
		Usage: "run a command that nobody has vetted, so that it can do its job and nothing else",
		Description: example(
			"sbx run -- make test",
			"sbx run --allow @npm -- npm ci"),
		Commands: []*cli.Command{
			runCommand(), execCommand(), probeCommand(), capabilitiesCommand(), digestCommand(),
			checkCommand(), learnCommand(), proxyCommand(), relayCommand(), cleanCommand(),
		},
		Flags: []cli.Flag{switchFlag("", "version", "print the version")},
		Action: func(c *cli.Context) error {
			if c.Bool("version") {
				return answer("sbx %s (sbx-run, %s/%s)", versionName(), runtime.GOOS, runtime.GOARCH)
			} else if c.NArg() == 0 {
				return cli.ShowAppHelp(c)
			}
			return hint.Errorf("see `sbx --help`; a command to sandbox goes after `sbx run --`", "unknown command %q", c.Args().First())
		},
		// Paths and values may hold commas. Rules are split where they are read.
		DisableSliceFlagSeparator: true,
		OnUsageError:              usageError,
		ExitErrHandler:            func(*cli.Context, error) {},
		Writer:                    os.Stdout,
	}
	for _, command := range app.Commands {
		// Otherwise `sbx run help` would not run a program called help.
		command.HideHelpCommand, command.OnUsageError = true, usageError
	}
	return app
}

func usageError(c *cli.Context, err error, _ bool) error {
	return hint.Wrap(err, "see `"+c.Command.HelpName+" --help`")
}

// misuse is a usageError that a command finds itself.
func misuse(c *cli.Context, format string, args ...any) error {
	return usageError(c, fmt.Errorf(format, args...), true)
}

func example(lines ...string) string { return "Example:\n  " + strings.Join(lines, "\n  ") }
