package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/terminal"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/sandbox"
)

// answer writes a line of a command's answer to standard output.
func answer(format string, args ...any) error {
	_, err := fmt.Fprintln(inert{os.Stdout}, terminal.Escape(fmt.Sprintf(format, args...)))
	return err
}

func probeCommand() *cli.Command {
	return &cli.Command{
		Name:        "probe",
		Usage:       "test the real boundary on this machine",
		UsageText:   "sbx probe [flags]",
		Description: example("sbx probe --engine native"),
		Flags:       policyFlags(),
		Action: withSandbox(0, func(c *cli.Context, s *sandbox.Sandbox) error {
			engine, err := s.Probe(c.Context)
			if err != nil {
				return err
			}
			return answer("ok: on %s, a forbidden read, write and connection failed, and allowed ones worked", engine)
		}),
	}
}

func capabilitiesCommand() *cli.Command {
	return &cli.Command{
		Name:        "capabilities",
		Usage:       "show the engine, the policy's digest, and what this machine can enforce",
		UsageText:   "sbx capabilities [flags] [--json]",
		Description: example("sbx capabilities --json"),
		Flags:       policyFlags(jsonFlag()),
		Action: withSandbox(0, func(c *cli.Context, s *sandbox.Sandbox) error {
			report, err := s.Capabilities(c.Context)
			if err != nil {
				return err
			} else if c.Bool("json") {
				return printJSON(report)
			}
			_, err = fmt.Printf("engine: %s\ndigest: %s\navailable: %s\n", report.Engine, report.Digest, strings.Join(report.Available, ", "))
			for _, missing := range report.Unavailable {
				err = answer("unavailable: %s: %s", missing.Name, missing.Reason)
			}
			return err
		}),
	}
}

func digestCommand() *cli.Command {
	return &cli.Command{
		Name:        "digest",
		Usage:       "print the SHA-256 of the policy, for --expect-digest",
		UsageText:   "sbx digest [flags]",
		Description: example("sbx digest --allow @npm"),
		Flags:       policyFlags(),
		Action:      withSandbox(0, func(_ *cli.Context, s *sandbox.Sandbox) error { return answer("%s", s.Digest()) }),
	}
}

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "say whether a URL, host:port or path would be allowed, and by which rule (exit 0 or 1)",
		UsageText: "sbx check [flags] TARGET",
		Description: example(
			"sbx check --allow '*.example.com' https://api.example.com",
			"sbx check ./Makefile"),
		Flags: policyFlags(),
		Action: withSandbox(1, func(c *cli.Context, s *sandbox.Sandbox) error {
			if target := c.Args().First(); isPath(target) {
				return checkPath(c, s, target)
			}
			return checkDestination(c, s, c.Args().First())
		}),
	}
}

// isPath takes a bare word for a host unless a file has that name.
func isPath(target string) bool {
	if strings.Contains(target, "://") {
		return false
	}
	_, err := os.Lstat(target)
	return err == nil || strings.ContainsAny(target, `/\~`) || strings.HasPrefix(target, ".") || filepath.IsAbs(target)
}

func checkPath(c *cli.Context, s *sandbox.Sandbox, path string) error {
	access, why, err := s.CheckPath(c.Context, fromStart(startDir(c.String("workspace")), path))
	if err != nil {
		return err
	}
	if access == sandbox.Hidden {
		_ = answer("deny %s: %s (%s)", path, access, why)
		return status(1)
	}
	return answer("allow %s: %s (%s)", path, access, why)
}

func checkDestination(c *cli.Context, s *sandbox.Sandbox, target string) error {
	if s.Policy().ProxyCommand != "" {
		return misuse(c, "with --proxy-command, only that proxy knows the answer")
	}
	config, err := sandbox.GateConfig(c.Context, sandbox.Config{Workspace: s.Workspace(), Policy: s.Policy()})
	if err != nil {
		return err
	}
	verdict, err := config.Check(target)
	if err != nil {
		return err
	}
	if verdict.Allowed && verdict.Rule.Source() != "" {
		return answer("allow %s: rule %s, from %s", target, verdict.Rule, verdict.Rule.Source())
	} else if verdict.Allowed {
		return answer("allow %s: rule %s", target, verdict.Rule)
	}
	_ = answer("deny %s: %s", target, verdict.Reason)
	if verdict.AllowWith != "" {
		say("hint: allow it with %s", network.AllowFlag(verdict.AllowWith))
	}
	return status(1)
}

func cleanCommand() *cli.Command {
	return &cli.Command{
		Name:        "clean",
		Usage:       "remove what dead runs left, and never a live run's",
		UsageText:   "sbx clean",
		Description: example("sbx clean"),
		Action: func(c *cli.Context) error {
			if c.NArg() > 0 {
				return misuse(c, "sbx clean takes no arguments")
			}
			cleaned, err := sandbox.Clean(c.Context, notices)
			if err != nil {
				return err
			}
			return answer("dead runs cleaned up: %d", cleaned)
		},
	}
}
