package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/sandbox"
)

// readConfig reads the policy flags that the command has.
func readConfig(c *cli.Context) (sandbox.Config, error) {
	var gemini geminiSettings
	if c.Bool("gemini-env") {
		var err error
		if gemini, err = readGemini(os.Getenv); err != nil {
			return sandbox.Config{}, err
		}
	}
	config := sandbox.Config{
		Workspace: c.String("workspace"),
		Engine:    cmp.Or(c.String("engine"), gemini.engine, os.Getenv("SBX_ENGINE")),
		Notices:   os.Stderr,
		Once:      true,
	}
	if debug, _ := strconv.ParseBool(os.Getenv("SBX_DEBUG")); debug || c.Bool("debug") {
		config.Debug = sayStep
	}
	// An unset variable in a script must not select a default.
	for _, name := range []string{"workspace", "profile", "expect-digest"} {
		if c.IsSet(name) && c.String(name) == "" {
			return config, misuse(c, "--%s is empty", name)
		}
	}
	profile, profileErr := profiles.Load(cmp.Or(c.String("profile"), gemini.profile, os.Getenv("SBX_PROFILE"), "strict-proxied"))
	flags, err := readPolicy(c)
	config.Policy = profile.Merge(gemini.policy).Merge(flags)
	return config, cmp.Or(profileErr, err)
}

func readPolicy(c *cli.Context) (profiles.Policy, error) {
	r := flagReader{c: c, start: startDir(c.String("workspace"))}
	policy := profiles.Policy{
		Allow: r.split("allow"), Deny: r.split("deny"),
		Read: r.paths("read"), Write: r.paths("write"), Hide: r.paths("hide"), Sockets: r.paths("socket"),
		Env: c.StringSlice("env"), Secrets: c.StringSlice("secret"),
		Publish: r.ports("publish"), HostPorts: r.ports("host-port"),
		Image: c.String("image"), Setup: c.String("setup"), Runtime: c.String("runtime"), ProxyCommand: c.String("proxy-command"),
		Home:    parsed(&r, "home", r.path),
		Timeout: parsed(&r, "timeout", profiles.ParseTimeout),
		Memory:  parsed(&r, "memory", profiles.ParseMemory),
		PIDs:    parsed(&r, "pids", strconv.Atoi),
		CPUs:    parsed(&r, "cpus", func(s string) (float64, error) { return strconv.ParseFloat(s, 64) }),
	}
	return policy, r.err
}

// flagReader keeps the first error.
type flagReader struct {
	c     *cli.Context
	start string
	err   error
}

func (r *flagReader) check(name, value string, err error) {
	if _, notNumber := errors.AsType[*strconv.NumError](err); notNumber {
		err = errors.New("not a number in range")
	}
	if err != nil && r.err == nil {
		r.err = hint.Wrap(fmt.Errorf("--%s %q: %w", name, value, err), cmp.Or(hint.Of(err), "see `"+r.c.Command.HelpName+" --help`"))
	}
}

func parsed[T any](r *flagReader, name string, parse func(string) (T, error)) (value T) {
	if r.c.IsSet(name) {
		var err error
		value, err = parse(r.c.String(name))
		r.check(name, r.c.String(name), err)
	}
	return value
}

func (r *flagReader) split(name string) (items []string) {
	for _, list := range r.c.StringSlice(name) {
		items = append(items, network.SplitRules(list)...)
	}
	return items
}

func (r *flagReader) ports(name string) (ports []uint16) {
	for _, text := range r.split(name) {
		port, err := strconv.ParseUint(text, 10, 16)
		r.check(name, text, err)
		ports = append(ports, uint16(port))
	}
	return ports
}

func (r *flagReader) paths(name string) (paths []string) {
	for _, text := range r.c.StringSlice(name) {
		path, err := r.path(text)
		r.check(name, text, err)
		paths = append(paths, path)
	}
	return paths
}

func (r *flagReader) path(text string) (string, error) {
	if text == "" {
		return "", errors.New("the path is empty")
	}
	return fromStart(r.start, text), nil
}

// startDir returns where the command starts, relative to the workspace: in the
// current directory if that is inside it.
func startDir(workspace string) string {
	if workspace == "" {
		return "."
	}
	canonical := func(dir string) string {
		dir, _ = filepath.Abs(dir)
		dir, _ = filepath.EvalSymlinks(dir)
		return dir
	}
	if dir, err := filepath.Rel(canonical(workspace), canonical(".")); err == nil && filepath.IsLocal(dir) {
		return dir
	}
	return "."
}

// fromStart makes a path on the command line mean what it would mean among the
// command's own arguments.
func fromStart(start, path string) string {
	if start == "." || filepath.IsAbs(path) || path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/") {
		return path
	}
	return filepath.Join(start, path)
}

// open makes the sandbox, and holds it to --expect-digest.
func open(c *cli.Context, config sandbox.Config) (*sandbox.Sandbox, error) {
	s, err := sandbox.New(config)
	if err != nil {
		return nil, err
	}
	if expected := c.String("expect-digest"); expected != "" && !strings.EqualFold(expected, s.Digest()) {
		return nil, hint.Wrap(&sandbox.StaleDigestError{Expected: expected, Current: s.Digest()},
			"if the policy was meant to change, review it and take the new digest from `sbx digest`")
	}
	return s, nil
}

// withSandbox is the action of a command that runs nothing of the user's, and
// takes this many arguments.
func withSandbox(arguments int, do func(*cli.Context, *sandbox.Sandbox) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if c.NArg() != arguments {
			return misuse(c, "%s takes %d arguments after its flags, not %d", c.Command.HelpName, arguments, c.NArg())
		}
		config, err := readConfig(c)
		if err != nil {
			return err
		}
		s, err := open(c, config)
		if err != nil {
			return err
		}
		defer s.Close()
		return do(c, s)
	}
}
