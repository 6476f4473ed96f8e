package cli

import (
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/sandbox"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "run a command in the sandbox",
		UsageText: "sbx run [flags] [--] CMD [ARG...]",
		Description: example(
			"sbx run -- make test",
			"sbx run --allow example.com -- curl https://example.com"),
		Flags:  sessionFlags(),
		Action: func(c *cli.Context) error { return runSession(c, nil, (*session).stream) },
	}
}

// stream runs the arguments on sbx's own standard streams.
func (s *session) stream(box *sandbox.Sandbox, cmd sandbox.Command) (sandbox.Result, error) {
	cmd.Args = s.c.Args().Slice()
	cmd.Stdout, cmd.Stderr = s.log.Streams()
	return box.Run(s.c.Context, cmd)
}

func execCommand() *cli.Command {
	return &cli.Command{
		Name:        "exec",
		Usage:       "run a shell line and capture its output (100 KiB and 120 s by default)",
		UsageText:   "sbx exec [flags] [--json] -- 'LINE'",
		Description: example("sbx exec --json -- 'ls | wc -l'"),
		Flags:       sessionFlags(jsonFlag()),
		Action: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return misuse(c, "sbx exec takes one shell line, in quotes, not %d words", c.NArg())
			}
			return runSession(c, nil, (*session).capture)
		},
	}
}

func jsonFlag() cli.Flag { return switchFlag(groupGeneral, "json", "print one JSON object") }

func (s *session) capture(box *sandbox.Sandbox, cmd sandbox.Command) (sandbox.Result, error) {
	// Nobody would see a prompt, so the command must not wait at a terminal.
	if info, err := os.Stdin.Stat(); err != nil || info.Mode()&os.ModeCharDevice != 0 {
		cmd.Stdin = nil
	}
	captured, err := box.Exec(s.c.Context, sandbox.Script{Line: s.c.Args().First(), Command: cmd})
	if !s.c.Bool("json") {
		_, outErr := io.WriteString(os.Stdout, captured.Stdout)
		_, errErr := io.WriteString(os.Stderr, captured.Stderr)
		return captured.Result, errors.Join(err, outErr, errErr)
	} else if err != nil {
		return captured.Result, err
	}
	return captured.Result, printJSON(struct {
		Stdout     string `json:"stdout"`
		Stderr     string `json:"stderr"`
		ExitCode   int    `json:"exit_code"`
		TimedOut   bool   `json:"timed_out"`
		Truncated  bool   `json:"truncated"`
		TotalBytes int64  `json:"total_bytes"`
		Digest     string `json:"digest"`
	}{captured.Stdout, captured.Stderr, captured.ExitCode, captured.TimedOut, captured.Truncated, captured.OutputBytes, captured.Digest})
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
