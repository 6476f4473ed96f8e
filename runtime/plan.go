package runtime

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/sbx-run/sbx/internal/toolchain"
	"github.com/sbx-run/sbx/internal/workspace"
	"github.com/sbx-run/sbx/profiles"
)

// OwnDir holds the private home and sbx's generated files in a Linux sandbox.
const OwnDir = "/run/sbx"

// Request is a policy and the place where it is to hold.
type Request struct {
	Policy profiles.Policy
	// Roots are as CheckWorkspace returns them.
	Roots profiles.Roots
	// Dir is where the command starts: the workspace, or a canonical path in it.
	Dir    string
	Engine string
	View   View
	// StateRoot is sbx's state directory.
	StateRoot string
	// Protect and Conceal are the caller's own files, which the command must
	// not change, or not even read.
	Protect, Conceal []string
	// Tainted lists canonical paths that commands could write under earlier policies.
	Tainted []string
}

// Untrusted returns the canonical paths whose contents a command may control.
func (r Request) Untrusted() []string {
	paths := append([]string{r.Roots.Workspace}, r.Tainted...)
	for _, path := range append([]string{r.Policy.Home}, r.Policy.Write...) {
		if canonical, _, err := followLinks(r.Roots.Abs(path)); path != "" && err == nil {
			paths = append(paths, canonical)
		}
	}
	return outermost(paths)
}

// Tools returns the host's tools, less those that a command may control.
func (r Request) Tools() toolchain.Host {
	untrusted := r.Untrusted()
	return toolchain.Host{Home: r.Roots.Home, Getenv: os.Getenv, CacheDir: r.StateRoot, Writable: func(path string) bool {
		return slices.ContainsFunc(untrusted, func(dir string) bool { return Within(path, dir) })
	}}
}

// Plan is a policy resolved against one workspace. Engines render it, and
// decide nothing about what a command may reach.
type Plan struct {
	Request
	Paths Table
	// Links must resolve inside as they do on the host.
	Links []Link
	// Sockets are the host's Unix sockets that the command may reach. Each is in Paths too.
	Sockets []string
	// Egress is empty when UserProxy is set.
	Egress
	UserProxy *UserProxy
	// Baseline is what the workspace is swept against afterwards.
	Baseline workspace.Baseline
	Withheld Withheld
	// Host finds helper programs, never in a place that the sandbox can write.
	Host toolchain.Host

	// Stage fills in the rest.

	// Env lacks only the proxy variables, which the engine adds.
	Env []string
	// Scratch is the run's directory on the host that the command may write.
	// Without View.Mounts it holds Home and Temp, and is in Paths.
	Scratch string
	// Home and Temp are as the command sees them.
	Home, Temp string
	// Mounts are in the order in which to make them, on an empty read-only
	// root that has /proc, /dev and RootLinks.
	Mounts    []Mount
	RootLinks []Link
	// Replaced gives the staged file for each of /etc/hosts and its kin.
	Replaced map[string]string
	// Sealed is the directory of pins, if there is one.
	Sealed string

	env       environment
	git       workspace.Git
	keptHome  string   // --home, canonical
	homeLinks []string // paths under the real home that the user granted
}

// Withheld is what a failed command may have wanted.
type Withheld struct {
	// Files are the workspace's secrets, relative to it.
	Files []string
	// Variables are the names of the caller's variables that look like settings or credentials.
	Variables []string
	// Repository is the repository around the workspace, if it is not visible.
	Repository string
	// Executable is sbx's own, if it lies in the workspace, where it is read-only.
	Executable string
	// RootPower says that root runs sbx in another user's workspace, which root
	// without capabilities may not be able to write.
	RootPower bool
}

// Resolve makes the plan. It reads the host, and changes nothing there but
// sbx's own cache of registry addresses.
func Resolve(ctx context.Context, req Request) (*Plan, error) {
	p := &Plan{Request: req, env: environment{}}
	p.Dir = cmp.Or(p.Dir, p.Roots.Workspace)
	var err error
	if p.UserProxy, err = newUserProxy(p.Policy.ProxyCommand); err != nil {
		return nil, err
	}
	if err := p.resolvePaths(); err != nil {
		return nil, err
	}
	if p.UserProxy == nil {
		if p.Egress, err = ResolveEgress(ctx, p.Policy, p.Host, p.View.ImageFiles); err != nil {
			return nil, err
		}
	}
	p.resolveEnv()
	return p, nil
}

// Inside returns the name by which the command knows a file in Scratch.
func (p *Plan) Inside(name string) string {
	if p.View.Mounts {
		return path.Join(OwnDir, name)
	}
	return filepath.Join(p.Scratch, name)
}

// Stage makes the private directories and generated files in the run's
// directory, and completes the plan.
func (p *Plan) Stage(runDir string) error {
	p.Scratch = filepath.Join(runDir, filepath.FromSlash(OwnDir))
	if !p.View.Mounts {
		// The command sees this path, and a socket's may have only 104 bytes.
		p.Scratch = filepath.Join(runDir, "s")
	}
	if err := os.MkdirAll(p.Scratch, 0o755); err != nil {
		return err
	}
	if err := p.stageHome(); err != nil {
		return err
	}
	p.env["HOME"] = p.Home
	defer p.finishEnv()
	if err := p.stageClients(); err != nil {
		return err
	}
	if p.View.Mounts {
		p.Temp = "/tmp"
		return errors.Join(p.stageGitSettings(), p.stageMounts(runDir))
	}
	p.Temp = p.Inside("tmp")
	p.Paths.set(Entry{Path: p.Scratch, Access: Write, Dir: true, Why: "the private home and temp directory"})
	p.env["TMPDIR"] = p.Temp
	if name := os.Getenv("USER"); name != "" {
		p.env.add(environment{"USER": name, "LOGNAME": name})
	}
	if err := os.Mkdir(p.Temp, 0o700); err != nil {
		return err
	}
	return p.stageStandIns()
}

func (p *Plan) stageHome() error {
	if p.keptHome != "" {
		p.Home = p.keptHome
		return os.MkdirAll(p.Home, 0o700)
	}
	p.Home = p.Inside("home")
	home := filepath.Join(p.Scratch, "home")
	if err := os.Mkdir(home, 0o700); err != nil {
		return err
	}
	// Tools look under $HOME for what the user granted under the real home.
	// Windows may refuse a link, and the path itself works without one.
	for _, granted := range p.homeLinks {
		link := filepath.Join(home, granted[len(p.Roots.Home):])
		if os.MkdirAll(filepath.Dir(link), 0o700) == nil {
			_ = os.Symlink(granted, link)
		}
	}
	return nil
}
