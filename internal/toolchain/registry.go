package toolchain

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/hint"
)

// Registry is where a package manager downloads from. It holds no credentials.
type Registry struct {
	URLs  []string          // http or https, each ending in a slash; downloads lie below them
	Env   map[string]string // tells the tool inside; ClientSetup includes it
	Npmrc []string          // the same for npm, as lines of the file that ClientSetup writes
}

// query is how one tool is asked for its registry.
type query struct {
	programs     []string // the first on PATH is asked
	interpreters []string // what it, or its shim, takes from PATH in turn
	args         []string
	env          []string // fixed settings
	settings     []string // variables that bear on the answer
	pathVars     []string // variables that name its configuration
	files        []string // its configuration, in the notation of Host.expand
	// parse also returns the further configuration files that the answer names.
	parse func(output []byte, program string) (Registry, []string, error)
}

// Registry finds the registry behind the preset npm, go, pypi, apt or apk, by
// the user's and the system's configuration and never the workspace's.
func (h Host) Registry(ctx context.Context, preset string) (Registry, error) {
	if dir := SourceDir(preset); dir != "" {
		if err := h.checkSetting(h.resolver(), dir); err != nil {
			return Registry{}, err
		}
		return SourceRegistry(preset, os.DirFS(dir))
	}
	var q query
	switch preset {
	case "npm":
		q = h.npmQuery()
	case "go":
		q = goQuery()
	case "pypi":
		q = pipQuery()
	default:
		return Registry{}, fmt.Errorf("no tool knows the registry of @%s", preset)
	}
	registry, err := h.ask(ctx, preset, q)
	if err != nil {
		return Registry{}, fmt.Errorf("ask %s for its registry: %w", q.programs[0], err)
	}
	return registry, nil
}

func (h Host) ask(ctx context.Context, preset string, q query) (Registry, error) {
	program, err := h.firstProgram(q.programs)
	if err != nil {
		return Registry{}, err
	}
	r := h.resolver()
	env := h.queryEnv(r, q)
	files := h.expandAll(q.files...)
	for _, name := range q.pathVars {
		if value := h.Getenv(name); value != "" && value != "off" && value != os.DevNull {
			files = append(files, value)
		}
	}
	if err := h.checkSetting(r, files...); err != nil {
		return Registry{}, err
	}
	cache := h.cacheEntry(r, preset, program, env)
	answer, ok := cache.load()
	if !ok {
		// Stamp first: a change while the tool runs must not pass for current.
		answer = cachedAnswer{Stamps: stamp(append(files, program))}
		output, err := h.run(ctx, program, q.args, env)
		if err != nil {
			return Registry{}, err
		}
		if answer.Registry, files, err = q.parse(output, r.resolve(program).path); err != nil {
			return Registry{}, err
		}
		answer.Stamps = append(answer.Stamps, stamp(files)...)
	}
	for _, s := range answer.Stamps {
		if err := h.checkSetting(r, s.Path); err != nil {
			return Registry{}, err
		}
	}
	if !ok {
		cache.store(answer)
	}
	return answer.Registry, nil
}

func (h Host) firstProgram(names []string) (string, error) {
	for _, name := range names {
		if program, err := h.LookPath(name); err == nil {
			return program, nil
		}
	}
	return "", hint.Errorf("install "+names[0]+" outside the workspace, or name the registry: --allow 'GET https://HOST/*'",
		"%w, outside the places that the sandbox can write", exec.ErrNotFound)
}

// checkSetting refuses configuration files that the sandbox could write or create.
func (h Host) checkSetting(r *resolver, files ...string) error {
	for _, file := range files {
		if !filepath.IsAbs(file) {
			return hint.Errorf("give an absolute path outside the workspace", "the setting %q is a relative path", file)
		}
		if r.resolve(file).tainted {
			return hint.Errorf("keep that file outside the workspace and the --write paths",
				"sbx does not obey %s, because the sandbox can write it", file)
		}
	}
	return nil
}

// queryEnv is an allowlist, so that NODE_OPTIONS, PYTHONPATH and their kin
// cannot load the workspace's code.
func (h Host) queryEnv(r *resolver, q query) []string {
	dirs := slices.DeleteFunc(h.pathEntries(), func(dir string) bool {
		at := r.resolve(dir)
		return !at.trusted() || slices.ContainsFunc(q.interpreters, func(name string) bool { return r.walk(at.path, name).tainted })
	})
	env := append([]string{"HOME=" + h.Home, "PATH=" + strings.Join(dirs, string(os.PathListSeparator))}, q.env...)
	names := slices.Concat(q.settings, q.pathVars, []string{
		"XDG_CONFIG_HOME", "XDG_DATA_HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "ProgramData", "SystemRoot", "ComSpec", "PATHEXT",
	})
	for _, m := range managers {
		names = append(append(names, m.variable), m.pass...)
	}
	for _, name := range names {
		if value := h.Getenv(name); value != "" && !r.resolve(value).tainted {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func (h Host) run(ctx context.Context, program string, args, env []string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	scratch, err := os.MkdirTemp("", "sbx-registry-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	cmd := exec.CommandContext(ctx, program, args...)
	// Tools and their shims look for a project from here upwards.
	cmd.Dir = filepath.VolumeName(program) + string(filepath.Separator)
	cmd.Env = slices.Concat(env, []string{"npm_config_cache=" + scratch})
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		// Its own words stay out of the error: they may quote a line with a token.
		return nil, hint.Errorf("see why with: "+filepath.Base(program)+" "+strings.Join(args, " "), "%s: %w", program, errors.Join(exit, ctx.Err()))
	}
	return bytes.TrimSpace(output), err
}

// add records a registry's address, and returns it less its credentials.
// Addresses that need no network, such as file:, come back unchanged.
func (r *Registry) add(address string) (string, error) {
	scheme, _, _ := strings.Cut(strings.ToLower(address), ":")
	if scheme != "http" && scheme != "https" {
		return address, nil
	}
	u, err := url.Parse(address)
	// An @ after the host is the end of a password that holds a bare / ? or #.
	if err != nil || u.Hostname() == "" || u.User == nil && u.Port() != "" && strings.Contains(address, "@") {
		return "", hint.Errorf("percent-encode special characters in its user name and password", "the configured registry is not a valid URL")
	}
	clean := (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
	if base := strings.TrimRight(clean, "/") + "/"; !slices.Contains(r.URLs, base) {
		r.URLs = append(r.URLs, base)
	}
	return clean, nil
}
