package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/workspace"
	"github.com/sbx-run/sbx/network"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// Access is what a command may do with a path.
type Access string

// The kinds of access.
const (
	Hidden   Access = "hidden"
	Redacted Access = "redacted" // it reads as a copy without its credentials
	ReadOnly Access = "read-only"
	Writable Access = "writable"
)

// CheckPath says what a command could do with one of the host's paths, and by
// which rule. It runs nothing.
func (s *Sandbox) CheckPath(ctx context.Context, path string) (access Access, why string, err error) {
	path, _, err = runtime.ResolvePath(s.roots.Abs(path))
	if err != nil {
		return "", "", err
	}
	var entry runtime.Entry
	err = s.withEngine(func(engine runtime.Engine, now snapshot) error {
		view, err := s.prepare(ctx, engine, now.policy)
		if err != nil {
			return err
		}
		req, err := s.request(now.policy, engine.Name(), view)
		if err != nil {
			return err
		}
		plan, err := runtime.Resolve(ctx, req)
		if err == nil {
			entry = plan.Paths.At(path)
		}
		return err
	})
	if entry.Access == runtime.Write && s.wouldSetAside(path) {
		return ReadOnly, "a protected name, which is set aside if a command makes it", err
	}
	switch entry.Access {
	case runtime.Write:
		access = Writable
	case runtime.Read:
		access = ReadOnly
	case runtime.Redacted:
		access = Redacted
	default:
		access = Hidden
	}
	return access, entry.Why, err
}

func (s *Sandbox) wouldSetAside(path string) bool {
	if slices.ContainsFunc(s.Policy().Write, func(granted string) bool {
		granted = s.roots.Abs(granted)
		return runtime.Within(path, granted) && !runtime.Within(s.roots.Workspace, granted)
	}) {
		return false
	}
	return slices.ContainsFunc(workspace.ProtectedNames(), func(name string) bool {
		return runtime.Within(path, filepath.Join(s.roots.Workspace, name))
	})
}

// GateConfig returns a configuration's network rules as a gate takes them, with
// presets expanded and secrets read. Its Check method judges a destination.
// It needs no workspace, but takes no tool from one that is named.
func GateConfig(ctx context.Context, config Config) (network.Config, error) {
	req, err := toolRequest(config)
	if err != nil {
		return network.Config{}, err
	}
	egress, err := runtime.ResolveEgress(ctx, config.Policy, req.Tools(), nil)
	if err == nil {
		egress.Gate.Forbidden, err = network.HostAddrs()
	}
	return egress.Gate, err
}

// PresetFor returns a function that names a preset which downloads from a
// host, such as "@npm", or gives "". Asking a tool can take a second, so it
// asks only those that the command's arguments or the workspace suggest.
func PresetFor(ctx context.Context, config Config, args []string) func(host string) string {
	req, err := toolRequest(config)
	if err != nil {
		return profiles.PresetFor
	}
	tools := req.Tools()
	suggested := func(clue string) bool {
		_, err := os.Lstat(filepath.Join(req.Roots.Workspace, clue))
		return err == nil || slices.ContainsFunc(args, func(arg string) bool { return slices.Contains(strings.Fields(arg), clue) })
	}
	clues := map[string][]string{
		"npm":  {"package.json", "npm", "npx", "pnpm", "yarn"},
		"go":   {"go.mod", "go"},
		"pypi": {"requirements.txt", "pyproject.toml", "pip", "pip3"},
	}
	return profiles.Registries(func(preset string) ([]string, error) {
		if clues[preset] != nil && !slices.ContainsFunc(clues[preset], suggested) {
			return nil, nil
		}
		registry, err := tools.Registry(ctx, preset)
		return registry.URLs, err
	}).PresetFor
}

func toolRequest(config Config) (req runtime.Request, err error) {
	req.Policy = config.Policy
	if req.StateRoot, err = state.Root(); err != nil {
		return req, err
	}
	if req.Roots.Workspace, req.Roots.Home, err = runtime.CheckWorkspace(config.Workspace); err != nil && config.Workspace == "" {
		// The gate alone may run from anywhere, the home directory included.
		req.Roots.Workspace = req.StateRoot
		req.Roots.Home, err = os.UserHomeDir()
	}
	return req, err
}
