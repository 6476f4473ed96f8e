// Package container runs the sandbox in Docker or Podman. The lifecycle is
// written once, on the Docker API; an adapter for each engine finds its daemon
// and makes containers and networks.
//
// The sandbox container's first process is the guest, which speaks the wire
// protocol on its attach stream. With network rules the sandbox also gets a
// lane: an internal network, and a proxy container that is on that and a second.
package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"

	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/toolchain"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

// The engines' names.
const (
	Docker = "docker"
	Podman = "podman"
)

// Host is what an engine needs of its caller before there is a plan.
type Host struct {
	// Notices takes the progress of a pull or a build.
	Notices io.Writer
	// Tools finds podman and credential helpers.
	Tools func() toolchain.Host
}

// program is a helper program, and a PATH in which it may look for its own helpers.
type program struct{ Path, SearchPath string }

func (h Host) find(name string) (program, error) {
	tools := h.Tools()
	path, err := tools.LookPath(name)
	trusted := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		canonical, err := filepath.EvalSymlinks(dir)
		return err != nil || !filepath.IsAbs(dir) || tools.Writable(dir) || tools.Writable(canonical)
	})
	return program{path, strings.Join(trusted, string(filepath.ListSeparator))}, err
}

// prepare keeps cmd away from the workspace.
func (p program) prepare(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir, cmd.Env = "/", append(os.Environ(), "PATH="+p.SearchPath)
	return cmd
}

// Engine implements runtime.Engine.
type Engine struct {
	name string
	host Host

	mu     sync.Mutex
	daemon *daemon
	idle   []*lane
}

// New returns the engine named Docker or Podman.
func New(name string, host Host) *Engine { return &Engine{name: name, host: host} }

// Name implements runtime.Engine.
func (e *Engine) Name() string { return e.name }

// Close implements runtime.Engine.
func (e *Engine) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, l := range e.idle {
		l.close()
	}
	if e.daemon != nil {
		e.daemon.close()
	}
	e.daemon, e.idle = nil, nil
	return nil
}

func (e *Engine) locate(ctx context.Context) (endpoint, error) {
	switch {
	case goruntime.GOOS == "windows":
		return endpoint{}, hint.Errorf("run the Linux sbx under WSL 2, or use --engine native",
			"a Linux container cannot show a Windows workspace at its own path")
	case e.name == Podman:
		return locatePodman(ctx, e.host)
	}
	return locateDocker()
}

// connect keeps the first connection that works.
func (e *Engine) connect(ctx context.Context) (*daemon, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.daemon != nil {
		return e.daemon, nil
	}
	at, err := e.locate(ctx)
	if err == nil {
		e.daemon, err = openDaemon(ctx, at, e.host)
	}
	return e.daemon, err
}

// Prepare implements runtime.Engine.
func (e *Engine) Prepare(ctx context.Context, policy profiles.Policy) (runtime.View, error) {
	d, err := e.connect(ctx)
	if err != nil {
		return runtime.View{}, err
	}
	image, err := d.facts.chooseImage(policy)
	if err := errors.Join(err, d.facts.refuseLimits(policy)); err != nil {
		return runtime.View{}, err
	}
	view := runtime.View{Mounts: true, Image: image != hostImage, User: &d.user, PinInPlace: !d.facts.sharesKernel(policy.Runtime)}
	if view.Image {
		view.ImageFiles = func(ctx context.Context) (fs.FS, error) { return d.packageSources(ctx, image) }
	}
	return view, nil
}

// Capabilities implements runtime.Engine.
func (e *Engine) Capabilities(ctx context.Context, policy profiles.Policy) ([]runtime.Capability, error) {
	d, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	sockets := runtime.Capability{Name: runtime.CapUnixSockets}
	if !d.facts.sharesKernel(policy.Runtime) || !blocksNewSockets() {
		sockets.Missing = runtime.NoLandlock
	}
	all := []runtime.Capability{
		{Name: runtime.CapFiles}, {Name: runtime.CapNetwork}, {Name: runtime.CapDirect}, {Name: runtime.CapPorts}, sockets,
		{Name: runtime.CapTreeKill}, {Name: runtime.CapSyscalls}, {Name: runtime.CapTerminal}, {Name: runtime.CapImages},
	}
	for _, l := range d.facts.limits(policy) {
		all = append(all, l.Capability)
	}
	return all, nil
}

// Run implements runtime.Engine.
func (e *Engine) Run(ctx context.Context, job *runtime.Job) (outcome runtime.Outcome, err error) {
	d, err := e.connect(ctx)
	if err != nil {
		return outcome, &runtime.UnavailableError{Err: err}
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// A container has a /sys of its own, and a rootless daemon's is not the host's.
	job.Plan.Mounts = slices.DeleteFunc(job.Plan.Mounts, func(m runtime.Mount) bool { return m.Path == "/sys/devices/system/cpu" && !m.Staged })
	r := &run{daemon: d, job: job, fail: fail}
	if r.program, err = d.executable.Install(filepath.Join(job.Plan.StateRoot, programsDir)); err != nil {
		return outcome, fmt.Errorf("copy sbx for the container: %w", err)
	}
	if r.image, err = r.findImage(ctx); err != nil {
		return outcome, err
	}
	if job.Plan.UserProxy != nil || len(job.Plan.Gate.Allow) > 0 {
		if r.lane, err = e.takeLane(ctx, r); err != nil {
			return outcome, err
		}
		defer func() { e.returnLane(r.lane, err == nil && !outcome.Unconfirmed) }()
		if err = job.Plan.AddHost(proxyName, r.lane.address); err != nil {
			return outcome, err
		}
	}
	if job.Plan.Policy.Setup != "" {
		if outcome, err = r.setUp(ctx); err != nil || outcome.TimedOut {
			return outcome, err
		}
	}
	return r.runCommand(ctx)
}

// maxIdleLanes bounds what a burst of executions leaves waiting.
const maxIdleLanes = 4

// takeLane gives a run a lane to itself.
func (e *Engine) takeLane(ctx context.Context, r *run) (*lane, error) {
	for r.job.Plan.UserProxy == nil {
		e.mu.Lock()
		last := len(e.idle) - 1
		if last < 0 {
			e.mu.Unlock()
			break
		}
		l := e.idle[last]
		e.idle = e.idle[:last]
		e.mu.Unlock()
		if l.alive() {
			return l, nil
		}
		l.close()
	}
	return r.newLane(ctx)
}

func (e *Engine) returnLane(l *lane, sound bool) {
	e.mu.Lock()
	keep := sound && l.kept && len(e.idle) < maxIdleLanes
	if keep {
		e.idle = append(e.idle, l)
	}
	e.mu.Unlock()
	if !keep {
		l.close()
	}
}
