package bwrap

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/sbx-run/sbx/internal/cgroup"
	"github.com/sbx-run/sbx/internal/guest"
	"github.com/sbx-run/sbx/internal/hint"
	"github.com/sbx-run/sbx/internal/state"
	"github.com/sbx-run/sbx/internal/wire"
	"github.com/sbx-run/sbx/profiles"
	"github.com/sbx-run/sbx/runtime"
)

const cgroupRecord = "cgroups"

// Undos returns what the janitor needs for this engine's records.
func Undos() state.Undos { return state.Undos{cgroupRecord: state.UndoOf(cgroup.Remove)} }

// Engine is the native engine on Linux.
type Engine struct{}

// Name implements runtime.Engine.
func (Engine) Name() string { return "native" }

// Close implements runtime.Engine.
func (Engine) Close() error { return nil }

// Prepare implements runtime.Engine.
func (Engine) Prepare(_ context.Context, policy profiles.Policy) (runtime.View, error) {
	if err := runtime.RefuseImages(policy); err != nil {
		return runtime.View{}, err
	}
	_, err := placeCgroups("", policy)
	return runtime.View{Mounts: true, PipesOnly: !guest.GuardsPassedFiles()}, err
}

func placeCgroups(name string, policy profiles.Policy) (*cgroup.Group, error) {
	group, err := cgroup.Place(name, cgroup.Limits{Memory: policy.Memory, PIDs: policy.PIDs, CPUs: policy.CPUs})
	if err != nil {
		return nil, hint.Errorf("use --engine docker or podman, or run sbx under `systemd-run --user --scope`",
			"the native engine cannot enforce --memory, --pids or --cpus here: %w", err)
	}
	return group, nil
}

// Capabilities implements runtime.Engine.
func (Engine) Capabilities(context.Context, profiles.Policy) ([]runtime.Capability, error) {
	limit := func(name string, limits cgroup.Limits) runtime.Capability {
		if _, err := cgroup.Place("", limits); err != nil {
			return runtime.Capability{Name: name, Missing: err.Error()}
		}
		return runtime.Capability{Name: name}
	}
	sockets := runtime.Capability{Name: runtime.CapUnixSockets}
	if !guest.BlocksNewSockets() {
		sockets.Missing = runtime.NoLandlock
	}
	return []runtime.Capability{
		{Name: runtime.CapFiles}, {Name: runtime.CapNetwork}, {Name: runtime.CapDirect}, {Name: runtime.CapPorts}, sockets,
		{Name: runtime.CapTreeKill}, {Name: runtime.CapSyscalls}, {Name: runtime.CapTerminal},
		limit(runtime.CapMemory, cgroup.Limits{Memory: 1}),
		limit(runtime.CapPIDs, cgroup.Limits{PIDs: 1}),
		limit(runtime.CapCPUs, cgroup.Limits{CPUs: 1}),
		{Name: runtime.CapImages, Missing: runtime.NoImages},
	}, nil
}

// Run implements runtime.Engine.
func (Engine) Run(ctx context.Context, job *runtime.Job) (runtime.Outcome, error) {
	program, err := job.Plan.Host.LookPath("bwrap")
	if err != nil {
		return runtime.Outcome{}, &runtime.UnavailableError{Err: hint.Errorf(installHint, "bubblewrap is not installed: %w", err)}
	}
	group, err := placeCgroups("sbx-"+job.Journal.ID, job.Plan.Policy)
	if err == nil && len(group.Dirs) > 0 {
		// The janitor removes them, once the kernel lets it.
		_, err = job.Journal.Record(cgroupRecord, group.Dirs)
	}
	if err != nil {
		return runtime.Outcome{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	proxyURL := "http://" + wire.ProxyAddress
	if proxy := job.Plan.UserProxy; proxy != nil {
		stop, err := job.StartUserProxy(ctx, fail)
		if err != nil {
			return runtime.Outcome{}, err
		}
		defer stop()
		proxyURL = proxy.URL.String()
	}
	start := job.Start(proxyURL, true)
	start.LateMounts = job.Plan.Policy.ReadHost // drives and automounted shares
	s, err := launch(program, job, start)
	if err != nil {
		return runtime.Outcome{}, fmt.Errorf("start bubblewrap: %w", err)
	}
	job.Step("bubblewrap started")

	outcome, err := s.supervise(ctx, job, group, start)
	output := ""
	if err != nil || outcome.Unconfirmed {
		output = s.kill()
	} else {
		s.release()
	}
	outcome.Limit = cgroup.LimitReached(group.Dirs...)
	return runtime.ExplainLoss(outcome, err, output, func() error { return diagnose(output, thisMachine()) })
}

func (s *sandbox) supervise(ctx context.Context, job *runtime.Job, group *cgroup.Group, start wire.Start) (runtime.Outcome, error) {
	// Nothing else would interrupt a bubblewrap that hangs on a mount.
	settled := context.AfterFunc(ctx, s.hangUp)
	closeGate, err := s.openNetwork(job)
	if err == nil {
		defer closeGate()
		s.awake.Store(true)
		var stop func()
		if stop, err = job.ForwardPorts(s.guest); err == nil {
			defer stop()
		}
	}
	if !settled() {
		err = context.Cause(ctx)
	}
	if err == nil && len(group.Dirs) > 0 {
		if err = group.Enter(s.pid()); errors.Is(err, os.ErrPermission) {
			err = &runtime.UnavailableError{Err: hint.Errorf("use --engine docker or podman", "limit the sandbox: %w", err)}
		}
	}
	if err != nil {
		return runtime.Outcome{}, err
	}
	return job.Supervise(ctx, s.guest, start)
}

// openNetwork gives the sandbox its one way out.
func (s *sandbox) openNetwork(job *runtime.Job) (closeGate func(), err error) {
	if proxy := job.Plan.UserProxy; proxy != nil {
		return func() {}, runtime.ForwardToHost(s.guest, proxy.Port)
	}
	gate, err := job.NewGate()
	if err != nil {
		return nil, err
	}
	proxy, err := s.sockets.listen(netip.MustParseAddrPort(wire.ProxyAddress))
	if err != nil {
		return nil, err
	}
	queries, err := s.sockets.listenPacket(netip.MustParseAddrPort(wire.DNSAddress))
	if err != nil {
		_ = proxy.Close()
		return nil, err
	}
	go func() { _ = gate.Serve(proxy) }()
	go func() { _ = gate.ServeDNS(queries, s.sockets.listen) }()
	job.Step("gate is listening")
	return func() {
		gate.Drain(wire.DrainLimit)
		_ = gate.Close()
	}, nil
}

func thisMachine() machine {
	restrict, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
	_, notDocker := os.Stat("/.dockerenv")
	_, notPodman := os.Stat("/run/.containerenv")
	return machine{
		appArmorRestricts: strings.TrimSpace(string(restrict)) == "1",
		inContainer:       notDocker == nil || notPodman == nil || os.Getenv("KUBERNETES_SERVICE_HOST") != "",
	}
}
